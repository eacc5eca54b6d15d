/* Opens libcuda as the runtime does, and checks nothing. */
#include <dlfcn.h>

int main(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver)
        ((int (*)(unsigned))dlsym(driver, "cuInit"))(0);
    return 0;
}
