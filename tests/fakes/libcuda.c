/* A libcuda whose GPUs are host memory, for faults that no real one can be made to show. */
#include "gpus.h"

const char banner[] = "Version " DRIVER ". Copyright nobody";

static int current;
static volatile int is_compiling;

/* The real number of a visible GPU. An entry is a number, or a UUID that ends in one. */
static int real(int ordinal)
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (!entry)
        return ordinal;
    while (ordinal-- && strchr(entry, ','))
        entry = strchr(entry, ',') + 1;
    return entry[0] == 'M' || entry[0] == 'G' ? strtol(entry + 28, NULL, 16) : atoi(entry);
}

int cuDriverGetVersion(int *version) { *version = CUDA; return 0; }

int cuInit(unsigned flags)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *code = getenv("FAKE_INIT");
    misbehave("init", -1);
    if (strcmp(DRIVER, "580.65.06") && !getenv("FAKE_ANY_DRIVER"))
        return 803;
    if (visible && (!*visible || atoi(visible) >= gpu_count()))
        return 100;
    return code ? atoi(code) : 0;
}

int cuDeviceGetCount(int *count)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int listed = visible ? 1 : gpu_count();
    for (; visible && *visible; visible++)
        listed += *visible == ',';
    /* With MIG, a process sees one instance. */
    *count = has_fault("lie-count", -1) ? -5 : has_fault("mig", -1) ? 1 : listed;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) { *device = real(ordinal); return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Fake GPU"); return 0; }

int cuDeviceGetUuid_v2(unsigned char *uuid, int device)
{
    memset(uuid, 0, 16);
    uuid[0] = has_fault("mig", -1) ? 0xbb : 0xaa;
    uuid[15] = device;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    int major = has_fault("future", device) ? 21 : 9;
    *value = attribute == 75 ? major : attribute == 33 ? bus_of(device) : attribute == 50 ? domain_of(device) : attribute == 34 ? slot_of(device) : 0;
    if (has_fault("slow-memory", device) && (attribute == 36 || attribute == 37))
        *value = attribute == 36 ? 2619000 : 5120; /* An H100's rating, which host memory cannot meet. */
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    misbehave("context", current = device);
    if (has_fault("slow-context", device))
        usleep(2500000);
    /* As the loader's lock would, a compiler that hangs stops the other threads too. */
    if (has_fault("hang-compiler", device)) {
        usleep(200000);
        while (is_compiling)
            pause();
    }
    *context = (void *)(size_t)(device + 1);
    return has_fault("no-context", device) ? 999 : 0;
}

int cuDevicePrimaryCtxReset(int device) { return 0; }
int cuCtxSetCurrent(void *context) { current = (int)(size_t)context - 1; return 0; }

int cuModuleLoadData(void **module, const char *image)
{
    int is_ptx = image[0] != 0x7f;
    *module = &current;
    if (is_ptx)
        misbehave("compiler", current);
    if (is_ptx && has_fault("no-compiler", current))
        return 221;
    if (is_ptx && !getenv("CUDA_CACHE_DISABLE"))
        return 1;
    if (is_ptx && getenv("CUDA_DISABLE_PTX_JIT"))
        return 223;
    return !is_ptx && has_fault("future", current) ? 209 : 0;
}

int cuLibraryLoadData(void **library, const char *image)
{
    is_compiling = 1;
    misbehave("library", current);
    return has_fault("no-library", current) ? 801 : cuModuleLoadData(library, image);
}

int cuLibraryGetKernel(void **kernel, void *library, const char *name) { *kernel = library; return 0; }
int cuLibraryGetModule(void **module, void *library) { *module = library; return 0; }

int cuModuleGetFunction(const char **function, void *module, const char *name) { *function = strdup(name); return 0; }
int cuMemAlloc_v2(void **address, size_t size) { *address = has_fault("lie-alloc", current) ? NULL : malloc(size); return 0; }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) { memcpy(to, from, size); return 0; }

int cuMemcpyDtoH_v2(void *to, const void *from, size_t size)
{
    if (has_fault("slow-link", current))
        usleep(size / 1000); /* At most 1 GB/s. */
    memcpy(to, from, size);
    return 0;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = 8 << 20; return 0; }
int cuMemAllocHost_v2(void **address, size_t size) { *address = malloc(size); return 0; }
int cuDeviceCanAccessPeer(int *can, int device, int peer) { *can = !has_fault("no-peer", device) && !has_fault("no-peer", peer); return 0; }
int cuCtxEnablePeerAccess(void *peer, unsigned flags) { return 0; }

int cuMemcpyDtoD_v2(char *to, const void *from, size_t size)
{
    memcpy(to, from, size);
    to[size / 2] ^= has_fault("flip-copy", current);
    return 0;
}

int cuMemcpyPeer(char *to, size_t target, const void *from, size_t source, size_t size)
{
    memcpy(to, from, size);
    to[size - 1] ^= has_fault("flip-peer", current) && target == 1;
    return 0;
}

int cuCtxSynchronize(void)
{
    misbehave("sync", current);
    return has_fault("fault", current) ? 700 : 0;
}

/* The kernels' own source, compiled for the host. */
static struct { unsigned x, y, z; } gridDim, blockDim, blockIdx, threadIdx;
#include <math.h>
#define __global__
#define __device__
static unsigned atomicAdd(unsigned *sum, unsigned more) { return (*sum += more) - more; }
static unsigned __float_as_uint(float x) { union { float x; unsigned bits; } both = {x}; return both.bits; }
#include "canary.inc"

/* What probes/canary/tensor.cu leaves for one round. Its tensor instructions cannot be compiled for the host. */
static unsigned product(unsigned seed)
{
    static __thread int operands[384][64];
    unsigned checksum = 0;
    for (unsigned place = 0; place < 384 * 64; place++) {
        unsigned mixed = (place ^ seed) * 2654435761u;
        operands[place / 64][place % 64] = (int)(((mixed ^ mixed >> 15) * 2246822519u >> 16) % 255) - 127;
    }
    for (int row = 0; row < 128; row++)
        for (int column = 128; column < 384; column++) {
            float sum = 0;
            for (int depth = 0; depth < 64; depth++)
                sum += 8.0f * operands[row][depth] * operands[column][depth];
            sum += row == 17 && column == 300 && has_fault("flip-tensor", current);
            unsigned bits = __float_as_uint(sum + 0.0f);
            checksum += (bits ^ bits >> 15) * 2654435761u;
        }
    return checksum;
}

#define EACH(index, dim)                                \
    for (index.z = 0; index.z < dim.z; index.z++)       \
        for (index.y = 0; index.y < dim.y; index.y++)   \
            for (index.x = 0; index.x < dim.x; index.x++)

int cuLaunchKernel(const char *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, void *stream, void **arguments, void **extra)
{
    unsigned *words = *(unsigned **)arguments[0];
    if (has_fault("reject", current))
        return 701;
    if (has_fault("nothing", current))
        return 0;
    gridDim.x = gx, gridDim.y = gy, gridDim.z = gz, blockDim.x = bx, blockDim.y = by, blockDim.z = bz;
    #define WORD(index) (*(unsigned *)arguments[index])
    if (!strcmp(function, "fill")) {
        EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) fill(words, WORD(1), WORD(2), WORD(3));
        words[4321] |= has_fault("stuck-bit", current) << 17;
        return 0;
    }
    if (!strcmp(function, "verify")) {
        if (!has_fault("no-verify", current))
            EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) verify(words, WORD(1), WORD(2), WORD(3), *(unsigned **)arguments[4]);
        return 0;
    }
    if (!strcmp(function, "tensor")) {
        misbehave("tensor", current);
        for (unsigned block = 0, checksum = product(WORD(1)); block < gx; block++)
            words[2 * block] += checksum * WORD(2), words[2 * block + 1] = block;
        return 0;
    }
    if (!strcmp(function, "burn")) {
        misbehave("burn", current);
        /* Threads 32 apart compute the same, which saves the host most of the work. */
        for (blockIdx.x = threadIdx.x = 0; threadIdx.x < 32; threadIdx.x++)
            burn(words, WORD(1), WORD(2));
        for (unsigned thread = 32; thread < gx * bx; thread++)
            words[thread] = words[thread % 32];
        words[77] ^= has_fault("flip-result", current);
        return 0;
    }
    EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) canary(words, *(unsigned *)arguments[1]);
    words[1234] ^= has_fault("wrong", current) << 7;
    words[-1] ^= has_fault("guard", current);
    return 0;
}
