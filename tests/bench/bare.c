/* The baseline: the least that proves a launch. It loads libcuda, makes a context with
 * default settings, launches the canary's machine code once and reads a word back. */
#include <dlfcn.h>
#include <stddef.h>

#define CALL(name, ...)                                         \
    do {                                                        \
        int (*function)() = (int (*)())dlsym(library, #name);   \
        if (!function || function(__VA_ARGS__))                 \
            return 1;                                           \
    } while (0)

int main(int argc, char **argv)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *context, *module, *kernel;
    unsigned long long buffer;
    unsigned seed = 1, word = 0;
    void *arguments[] = {&buffer, &seed};
    if (!library || argc < 2)
        return 1;
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    CALL(cuModuleLoad, &module, argv[1]);
    CALL(cuModuleGetFunction, &kernel, module, "canary");
    CALL(cuMemAlloc_v2, &buffer, sizeof word);
    CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL);
    CALL(cuMemcpyDtoH_v2, &word, buffer, sizeof word);
    return !(word & 1);
}
