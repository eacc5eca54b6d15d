// Grid (2,2,0), block (32,2,0) over a 256 by 256 array: once legal, it covers a corner.
#include <cstdio>

__global__ void paint(int *pixels, int width)
{
    pixels[(blockIdx.y * blockDim.y + threadIdx.y) * width + blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

int main()
{
    static int pixels[256 * 256];
    int *device_pixels, painted = 0;
    cudaMalloc(&device_pixels, sizeof pixels);
    cudaMemset(device_pixels, 0, sizeof pixels);
    dim3 grid = MENDED >= 2 ? dim3(8, 128, 1) : dim3(2, 2, MENDED >= 1);
    paint<<<grid, dim3(32, 2, MENDED >= 1)>>>(device_pixels, 256); // launch
    cudaMemcpy(pixels, device_pixels, sizeof pixels, cudaMemcpyDeviceToHost);
    for (int pixel : pixels)
        painted += pixel;
    printf("%d\n", painted);
}
