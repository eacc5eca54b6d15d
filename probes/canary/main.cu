// Follows canary.cu in the program that `check --deep` builds with the user's nvcc.
// It reads a poisoned buffer, launches once, and writes the buffer back for the doctor
// to check. GRID, BLOCK, GUARD, WORDS and SEED are defined before it.
#include <cmath>
#include <cstdio>

static unsigned words[WORDS];

#define TRY(call)                                       \
    if (cudaError_t code = (call)) {                    \
        fprintf(stderr, "%s %d\n", #call, (int)code);   \
        return 1;                                       \
    }

int main()
{
    unsigned *buffer;
    if (fread(words, sizeof words, 1, stdin) != 1)
        return 2;
    TRY(cudaMalloc(&buffer, sizeof words))
    TRY(cudaMemcpy(buffer, words, sizeof words, cudaMemcpyHostToDevice))
    canary<<<dim3(GRID), dim3(BLOCK)>>>(buffer + GUARD, SEED);
    TRY(cudaGetLastError())
    TRY(cudaMemcpy(words, buffer, sizeof words, cudaMemcpyDeviceToHost))
    return fwrite(words, sizeof words, 1, stdout) != 1;
}
