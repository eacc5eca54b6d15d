// A 10x10x10 sum that allocates 1,110 bytes, copies 4,440, and launches far too many
// blocks with no bounds check. With -DSIDE=40 its block is too large as well.
#include <cstdio>

#ifndef SIDE
#define SIDE 10
#endif

const int COUNT = 1110;

__global__ void add(int *sum, const int *term)
{
    size_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    size_t index = block * 1000 + threadIdx.z * 100 + threadIdx.y * 10 + threadIdx.x;
    if (MENDED < 2 || index < COUNT)
        sum[index] += term[index];
}

int main()
{
    static int values[COUNT];
    int *sum, *term;
    size_t allocated = MENDED >= 1 ? sizeof values : COUNT;
    for (int &value : values)
        value = 21;
    cudaMalloc(&sum, allocated); // allocation
    cudaMalloc(&term, allocated);
    cudaMemcpy(sum, values, sizeof values, cudaMemcpyHostToDevice); // copy
    cudaMemcpy(term, values, sizeof values, cudaMemcpyHostToDevice);
    add<<<MENDED >= 2 ? dim3(2) : dim3(40, 40, 40), dim3(SIDE, SIDE, SIDE)>>>(sum, term); // launch
    cudaMemcpy(values, sum, sizeof values, cudaMemcpyDeviceToHost);
    cudaFree(sum);
    printf("%d\n", values[999]);
}
