// One behaviour for each argument. No return code is checked.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

__global__ void store(int *value) { *value = 1; }
__global__ void stray(int *value) { *value = 2; }
__global__ void __launch_bounds__(128) bounded(int *value) { *value = 3; }

__global__ void greedy(int *value)
{
    float held[200];
#pragma unroll
    for (int index = 0; index < 200; index++)
        held[index] = ((volatile int *)value)[index % 2];
#pragma unroll
    for (int index = 0; index < 200; index++)
        *(volatile int *)value = held[index] * held[199 - index];
}

int main(int, char **argv)
{
    std::string what = argv[1];
    int *value, result = 0;
    if (what == "first-call")
        store<<<0, 1>>>(nullptr);
    if (what == "hides-gpus")
        setenv("CUDA_VISIBLE_DEVICES", "", 1);
    cudaMalloc(&value, 2 * sizeof *value);
    if (what == "grid-y")
        store<<<dim3(1, 65536), 1>>>(value);
    if (what == "shared")
        store<<<1, 1, 100 << 10>>>(value);
    if (what == "bounds")
        bounded<<<1, 256>>>(value);
    if (what == "registers")
        greedy<<<1, 1024>>>(value);
    if (what == "no-memory")
        cudaMalloc(&value, 1ull << 42);
    if (what == "null") {
        store<<<1, 1>>>(value);
        stray<<<1, 1>>>(nullptr);
    }
    if (what == "crash") {
        store<<<1, 0>>>(value);
        abort();
    }
    if (what == "threads") {
        std::vector<std::thread> threads;
        for (int count = 0; count < 4; count++)
            threads.emplace_back([=] {
                for (int turn = 0; turn < 100; turn++)
                    store<<<1, turn % 2>>>(value);
            });
        for (auto &thread : threads)
            thread.join();
    }
    if (what == "capture") {
        cudaStream_t stream;
        cudaGraph_t graph;
        cudaGraphExec_t ready;
        cudaStreamCreate(&stream);
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        store<<<1, 1, 0, stream>>>(value);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiateWithFlags(&ready, graph, 0);
        cudaGraphLaunch(ready, stream);
        cudaStreamSynchronize(stream);
    }
    if (what == "many")
        for (int turn = atoi(argv[2]); turn > 0; turn--)
            store<<<1, 1>>>(value);
    cudaMemcpy(&result, value, sizeof result, cudaMemcpyDeviceToHost);
    printf("%d\n", result);
}
