// cudaLaunchKernel through a wrapper, with unused dimensions of 0.
// MENDED is the number of mistakes put right, in the order in which they show.
#include <cstdio>

__global__ void number(int *values)
{
    values[threadIdx.x] = threadIdx.x;
}

__attribute__((noinline)) static void start(void (*kernel)(int *), dim3 grid, dim3 block, void **arguments)
{
    cudaLaunchKernel((void *)kernel, grid, block, arguments, 0, 0); // launch
    fflush(stdout);
}

int main()
{
    int values[32] = {}, *device_values;
    void *arguments[] = {&device_values};
    cudaMalloc(&device_values, sizeof values);
    for (int turn = 0; turn < 12; turn++)
        start(number, dim3(1, MENDED >= 1, MENDED >= 1), dim3(32, MENDED >= 2, MENDED >= 2), arguments); // caller
    cudaMemcpy(values, device_values, sizeof values, cudaMemcpyDeviceToHost);
    printf("%d\n", values[31]);
}
