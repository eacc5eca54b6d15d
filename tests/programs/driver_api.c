/* A launch through the driver API alone, with a block that is too large. */
#include <cuda.h>

int main(int argc, char **argv)
{
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr words;
    unsigned seed = 1;
    void *arguments[] = {&words, &seed};
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuModuleLoad(&module, argv[1]);
    cuModuleGetFunction(&kernel, module, "canary");
    cuMemAlloc(&words, 2048 * sizeof seed);
    cuLaunchKernel(kernel, 1, 1, 1, 2048, 1, 1, 0, 0, arguments, 0); // launch
    cuCtxSynchronize();
    return 0;
}
