#!/usr/bin/env bash
# Rebuilds built/ from canary.cu and deep.cu. The results are committed, so that building
# cuda-doctor needs no toolkit. Run tests/parts/fetch.sh first.
# usage: regenerate.sh [OUTPUT_DIRECTORY]
set -euo pipefail

out=$(realpath "${1:-$(dirname "$0")/built}")
cd "$(dirname "$0")"
parts=$(realpath ../../.parts)
toolkit=$parts/toolkit-12.9

# The kernels use nothing newer than PTX ISA 3.2, so the header is lowered until
# every driver since CUDA 5.5 reads it. The oldest ptxas checks that claim.
for name in canary deep; do
    PATH=$toolkit/nvvm/bin:$PATH "$toolkit/bin/nvcc" -ccbin g++ -I"$toolkit/targets/x86_64-linux/include" \
        -Wno-deprecated-gpu-targets -arch=compute_50 -ptx "$name.cu" -o /dev/stdout |
        sed -e '/^\/\//d' -e '/^$/d' -e 's/^\.version .*/.version 3.2/' -e 's/^\.target .*/.target sm_30/' \
            >"$out/$name.ptx"
    "$parts/ptxas-11.8/nvidia/cuda_nvcc/bin/ptxas" -w -arch=sm_35 "$out/$name.ptx" -o /dev/null
done

# A driver may refuse machine code from a later major release, so each GPU's
# code comes from the oldest release that can target it.
assemble() {
    local ptxas=$1 sm
    shift
    for sm; do
        "$ptxas" --suppress-stack-size-warning -w -arch="sm_$sm" "$out/canary.ptx" -o "$out/sm_$sm.cubin"
    done
}
assemble "$parts/ptxas-11.8/nvidia/cuda_nvcc/bin/ptxas" 35 50 53 60 62 70 72 75 80 87 90
assemble "$parts/ptxas-12.8/nvidia/cuda_nvcc/bin/ptxas" 100 120
assemble "$parts/toolkit-13.0/nvidia/cu13/bin/ptxas" 110
