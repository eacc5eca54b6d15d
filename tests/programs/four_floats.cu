// Grid (1,0,0), block (2,2,0), and 4 bytes allocated for 4 floats.
#include <cstdio>

__global__ void fill(float *values)
{
    values[threadIdx.y * 2 + threadIdx.x] = 7; // access
}

int main()
{
    float values[4] = {}, *device_values;
    size_t size = MENDED >= 2 ? sizeof values : 4;
    cudaMalloc(&device_values, size); // allocation
    fill<<<dim3(1, MENDED >= 1, MENDED >= 1), dim3(2, 2, MENDED >= 1)>>>(device_values); // launch
    cudaMemcpy(values, device_values, size, cudaMemcpyDeviceToHost);
    printf("%g\n", values[3]);
}
