#!/usr/bin/env bash
# Times `inspect` on a large library beside cuobjdump.
# usage: inspect.sh CUDA_DOCTOR CUOBJDUMP LIBRARY [ROUNDS]
set -euo pipefail
# shellcheck source=tests/bench/compare.sh
. "$(dirname "$0")/compare.sh"

du -hL "$3"
compare "${4:-5}" "cuda-doctor inspect" "$1 inspect $3" "cuobjdump --list-elf" "$2 --list-elf $3"
python3 - "$1" inspect "$3" <<'PEAK'
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(f"the largest process's peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.1f} MiB")
PEAK
