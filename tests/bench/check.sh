#!/usr/bin/env bash
# Times the check beside its baselines. It uses the GPU if there is one.
# usage: check.sh CUDA_DOCTOR [ROUNDS]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/bench/compare.sh
. "$here/compare.sh"
doctor=$(realpath "$1")
rounds=${2:-21}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if nvidia-smi -L 2>/dev/null; then
    cc -std=gnu11 -O2 -o "$scratch/bare" "$here/bare.c" -ldl
    major=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -n 1 | cut -d. -f1)
    mkdir "$scratch/broken"
    : >"$scratch/broken/libcuda.so.1"
    compare "$rounds" \
        "bare C program" "$scratch/bare $here/../../probes/canary/built/sm_${major}0.cubin" \
        "cuda-doctor, healthy" "$doctor" \
        "proven fix: empty libcuda first" "! LD_LIBRARY_PATH=$scratch/broken:${LD_LIBRARY_PATH:-/none} $doctor" \
        "proven fix: CUDA_DISABLE_PTX_JIT=1" "! CUDA_DISABLE_PTX_JIT=1 $doctor"
else
    compare "$rounds" "an empty program" /bin/true "cuda-doctor, no GPU" "! $doctor --role compute"
fi

# The kernel's record of the peak covers the children too, so the parent is watched itself.
"$doctor" >/dev/null &
peak=0
while now=$(grep -s VmHWM "/proc/$!/status"); do
    [ "$(readlink "/proc/$!/exe")" != "$doctor" ] || peak=${now//[^0-9]/}
done
echo "the parent's peak memory: $((peak / 1024)).$((peak % 1024 * 10 / 1024)) MiB"
echo

mkdir -p "$scratch"/entry/{1..1000}
entries() { seq -s: -f "$scratch/entry/%g" "$1"; }
modules() { seq -s: -f "$1" 50; }
for number in {1..50}; do
    printf '#%%Module\nprepend-path PATH %s\n' "$scratch/entry/$number" >"$scratch/module-$number"
done
login="$doctor --role login"
compare "$rounds" \
    "login role, usual paths" "$login" \
    "100 more entries on both paths" "PATH=\$PATH:$(entries 100) LD_LIBRARY_PATH=$(entries 100) $login" \
    "1,000 more entries on both paths" "PATH=\$PATH:$(entries 1000) LD_LIBRARY_PATH=$(entries 1000) $login" \
    "50 modules loaded" "PATH=\$PATH:$(entries 50) LOADEDMODULES=$(modules tool%g/1) _LMFILES_=$(modules "$scratch/module-%g") $login"
