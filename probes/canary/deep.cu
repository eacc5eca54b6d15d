// The kernels of `check --deep`. src/probe/cuda/deep.rs launches them.

static __device__ unsigned word_at(unsigned index, unsigned seed, unsigned flip)
{
    unsigned mixed = (index ^ seed) * 2654435761u;
    return mixed ^ mixed >> 15 ^ flip;
}

// With `flip` all ones, every bit takes the other value.
extern "C" __global__ void fill(unsigned *words, unsigned count, unsigned seed, unsigned flip)
{
    for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += gridDim.x * blockDim.x)
        words[index] = word_at(index, seed, flip);
}

// The right words are counted, not the wrong ones, so a launch that does nothing cannot pass.
// `tally` gets that count, and one wrong word's index, its value and the right value.
extern "C" __global__ void verify(unsigned *words, unsigned count, unsigned seed, unsigned flip, unsigned *tally)
{
    unsigned right = 0;
    for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += gridDim.x * blockDim.x) {
        unsigned found = words[index], wanted = word_at(index, seed, flip);
        if (found == wanted)
            right++;
        else if (atomicAdd(&tally[4], 1) == 0)
            tally[1] = index, tally[2] = found, tally[3] = wanted;
    }
    atomicAdd(&tally[0], right);
}

// Eight chaotic sequences: one wrong bit anywhere changes the result. Fused multiply-add
// is exact, so the host can compute the same, which `burnt` in deep.rs does.
extern "C" __global__ void burn(unsigned *results, unsigned seed, unsigned rounds)
{
    unsigned lane = threadIdx.x % 32, hash = seed + lane;
    float x[8];
    for (int chain = 0; chain < 8; chain++)
        x[chain] = (float)((seed + lane * 8 + chain) % 1021) * (1.0f / 1024);
    for (unsigned round = 0; round < rounds; round++) {
        for (int chain = 0; chain < 8; chain++)
            x[chain] = fmaf(x[chain], -x[chain], 1.9f);
        hash = hash * 2654435761u + __float_as_uint(x[0]);
    }
    for (int chain = 0; chain < 8; chain++)
        hash = hash * 2654435761u + __float_as_uint(x[chain]);
    results[blockIdx.x * blockDim.x + threadIdx.x] = hash;
}
