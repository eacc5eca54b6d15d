#!/usr/bin/env bash
# Times the deep test, and sets its device copy beside PyTorch's on the same GPU.
# usage: deep.sh CUDA_DOCTOR
set -euo pipefail

time "$1" check --deep
python3 - <<'COPY'
import time, torch
source = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
target, best = torch.empty_like(source), 0
for _ in range(20):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(8):
        target.copy_(source)
    torch.cuda.synchronize()
    best = max(best, 16 * source.numel() / (time.perf_counter() - began) / 1e9)
print(f"PyTorch's device copy: {best:.1f} GB/s")
COPY
