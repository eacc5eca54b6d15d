#!/usr/bin/env bash
# Times `fleet` on 1,000 and 10,000 saved reports, beside reading the same files.
# usage: fleet.sh CUDA_DOCTOR [ROUNDS]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/bench/compare.sh
. "$here/compare.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

healthy=$("$1" replay --example healthy --json)
broken=$("$1" replay --example shadowed-driver --json || true)
for size in 1000 10000; do
    mkdir "$scratch/$size"
    for ((node = 1; node <= size; node++)); do
        ((node % 100)) && report=$healthy || report=$broken
        printf '%s\n' "${report/\"host_name\": \"node\"/\"host_name\": \"gpu$node\"}" >"$scratch/$size/$node.json"
    done
done
du -sh "$scratch/10000" | cut -f1
compare "${2:-3}" \
    "fleet, 1,000 reports" "! $1 fleet $scratch/1000" \
    "fleet, 10,000 reports" "! $1 fleet $scratch/10000" \
    "cat, the same 10,000" "cat $scratch/10000/*"
/usr/bin/time -q -f "peak memory on 10,000: %M KiB" "$1" fleet -q "$scratch/10000" || true
