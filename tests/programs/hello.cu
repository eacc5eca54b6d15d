// A correct program that checks no return code. It prints "Hello World" if its
// kernel ran, and "Hello Hello" if it did not.
#include <cstdio>

__global__ void shift(char *text, const int *by)
{
    text[threadIdx.x] += by[threadIdx.x];
}

int main()
{
    char text[6] = "Hello";
    int by[5] = {15, 10, 6, 0, -11};
    char *device_text;
    int *device_by;
    printf("%s ", text);
    cudaMalloc(&device_text, sizeof text);
    cudaMalloc(&device_by, sizeof by);
    cudaMemcpy(device_text, text, sizeof text, cudaMemcpyHostToDevice);
    cudaMemcpy(device_by, by, sizeof by, cudaMemcpyHostToDevice);
    shift<<<1, 5>>>(device_text, device_by);
    cudaMemcpy(text, device_text, sizeof text, cudaMemcpyDeviceToHost);
    puts(text);
}
