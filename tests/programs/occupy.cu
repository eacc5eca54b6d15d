// Holds all but 200 MiB of the GPU's memory while the command in its arguments runs.
#include <spawn.h>
#include <sys/wait.h>

extern char **environ;

int main(int, char **argv)
{
    size_t free_bytes, total_bytes;
    void *held;
    pid_t child;
    int status;
    if (cudaMemGetInfo(&free_bytes, &total_bytes) || cudaMalloc(&held, free_bytes - (200 << 20)))
        return 99;
    if (posix_spawnp(&child, argv[1], nullptr, nullptr, argv + 1, environ) || waitpid(child, &status, 0) < 0)
        return 98;
    return WEXITSTATUS(status);
}
