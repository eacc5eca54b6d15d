#!/usr/bin/env bash
# Times `run` on many tiny launches, beside the plain program, an empty callback and compute-sanitizer. Needs a GPU and nvcc.
# usage: run.sh CUDA_DOCTOR [ROUNDS]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/bench/compare.sh
. "$here/compare.sh"
doctor=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

nvcc -O2 -arch=native -o "$scratch/assorted" "$here/../programs/assorted.cu"
program="$scratch/assorted many"
toolkit=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
cupti=$(find "$toolkit/" -name libcupti.so -print -quit)
cc -O2 -shared -fPIC -o "$scratch/empty.so" "$here/empty_callback.c" -I"$toolkit/include" -I"$(dirname "$cupti")/../include" \
    "$cupti" -Wl,-rpath,"$(dirname "$cupti")"
compare "${2:-7}" "200,000 launches" "$program 200000" "under cuda-doctor run" "$doctor run $program 200000" \
    "under an empty CUPTI callback" "CUDA_INJECTION64_PATH=$scratch/empty.so $program 200000"
compare 1 "200,000 launches" "$program 200000" "under compute-sanitizer" "compute-sanitizer $program 200000"
nvcc -O2 -arch=native -o "$scratch/overruns" "$here/../programs/overruns.cu" -L"$(dirname "$(command -v nvcc)")/../lib64/stubs" -lcuda
waiting="$scratch/overruns many 200000"
compare "${2:-7}" "the same, with a wait in each 100" "$waiting" "under run --guard" "$doctor run --guard $waiting"
compare "${2:-7}" "one launch" "$program 1" "under cuda-doctor run" "$doctor run $program 1"
for launches in 20000 2000000; do
    "$doctor" run -q /usr/bin/time -f "peak memory, traced, at $launches launches: %M KiB" "$scratch/assorted" many "$launches"
done
