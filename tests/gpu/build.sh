#!/usr/bin/env bash
# Builds the test programs, each with none, one and all of its mistakes mended.
# usage: build.sh 12       with the nvcc in .parts/, into .parts/programs-12
#        build.sh 13 OUT   with the nvcc on PATH
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
out=${2:-$root/.parts/programs-12}
if [ "$1" = 12 ]; then
    toolkit=$root/.parts/toolkit-12.9
    PATH=$toolkit/bin:$toolkit/nvvm/bin:$PATH
    export NVCC_PREPEND_FLAGS="-ccbin g++ -I$toolkit/targets/x86_64-linux/include -L$toolkit/lib -Wno-deprecated-gpu-targets"
else
    toolkit=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
fi
mkdir -p "$out/stub"
cd "$root/tests/programs"
stubs=$toolkit/targets/x86_64-linux/lib/stubs
ln -sf "$stubs/libcuda.so" "$out/stub/libcuda.so.1"

{
    for mended in 0 1 2; do
        for name in wrapper four_floats image sum; do
            echo "$name-$mended -DMENDED=$mended $name.cu"
        done
    done
    echo "cube-0 -DMENDED=0 -DSIDE=40 sum.cu"
    echo "cube-1 -DMENDED=1 -DSIDE=40 sum.cu"
    echo "assorted -O2 assorted.cu"
    echo "hello hello.cu"
    echo "stripped -O2 -Xlinker -s -DMENDED=0 four_floats.cu"
    echo "shared -O2 -cudart shared -Xlinker -rpath=$toolkit/targets/x86_64-linux/lib -DMENDED=0 four_floats.cu"
    echo "rpath-to-stub -Xlinker --disable-new-dtags,-rpath=$out/stub hello.cu"
    echo "driver_api driver_api.c -L$stubs -lcuda"
} | sed "s|^|-o $out/|" | xargs -P "$(nproc)" -L 1 nvcc -g -lineinfo

# nvcc 11 is not packaged whole, so CUDA 12's object file is linked with CUDA 11's runtime.
if [ "$1" = 12 ]; then
    old=$root/.parts/cudart-11.8/nvidia/cuda_runtime/lib
    nvcc -g -arch=sm_90 -cudart none -DMENDED=1 -DSIDE=40 sum.cu -Xlinker "$old/libcudart.so.11.0,-rpath=$old" -o "$out/runtime-11"
    jpeg=$root/.parts/nvjpeg-11.8/nvidia/nvjpeg/lib
    cc -g static_11.c "$jpeg/libnvjpeg.so.11" -Wl,-rpath,"$jpeg" -o "$out/static-11"

    # A later minor release than the driver's, whose PTX the driver cannot read.
    later=$root/.parts/toolkit-13.5/nvidia/cu13
    unset NVCC_PREPEND_FLAGS
    later_nvcc() { "$later/bin/nvcc" -L"$later/lib" hello.cu -o "$out/$1" "${@:2}"; }
    later_nvcc later-minor
    later_nvcc later-minor-native -arch=sm_90
    later_nvcc later-minor-grouped --concat -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90
fi
