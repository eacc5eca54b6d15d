// Every thread writes one word derived from its own indices and the seed, so a
// stale buffer, a skipped block or a swapped dimension all show as wrong words.
// `expected` in src/probe/cuda/pattern.rs is the same arithmetic.
extern "C" __global__ void canary(unsigned *words, unsigned seed)
{
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    unsigned z = blockIdx.z * blockDim.z + threadIdx.z;
    unsigned width = gridDim.x * blockDim.x;
    unsigned height = gridDim.y * blockDim.y;

    unsigned mixed = (seed ^ (x | y << 10 | z << 20)) * 2654435761u;
    // The low bit is set so that no result can equal the poison, which is even.
    words[(z * height + y) * width + x] = (mixed ^ mixed >> 15) | 1u;
}
