# shellcheck shell=bash disable=SC2154,SC2016
# The deep test, the reports and the recipes, on a healthy GPU and on a busy one.

nvcc -o "$scratch/occupy" "$programs/occupy.cu"
began=$SECONDS
expect deep "0 proven" bash -c '"$@" --deep' bash
verify "... within 30 s" test $((SECONDS - began)) -le 30
verify "... over most of the memory" jq -e '.facts | .deep.gpus[0].memory_tested > 0.9 * .nvml.gpus[0].memory.free' "$scratch/report.json"
verify "... and nvcc's canary ran" jq -e '.facts.deep.build.kind == "ran"' "$scratch/report.json"
"$doctor" replay "$scratch/report.json"
expect deep-refuses-a-busy-gpu "1 skipped deep-gpu-untested:none" "$scratch/occupy" bash -c '"$@" --deep' bash
expect periodic-leaves-a-busy-gpu "0 skipped" "$scratch/occupy" bash -c '"$@" --periodic --node-only' bash

serial=$(nvidia-smi --query-gpu=serial --format=csv,noheader | head -n 1)
for format in md html json; do
    CUDA_VISIBLE_DEVICES=${uuid:0:12} first "$old_driver" "$doctor" report -q -o "$scratch/ticket.$format" >/dev/null
    "$doctor" replay --json "$scratch/ticket.$format" >"$scratch/report.json"
    verify "a report in $format replays" jq -e '[.findings[] | select(.severity != "info") | .id, .fix.proof] == ["driver-shadowed", "launch"]' "$scratch/report.json"
    verify "... and names no host, GPU or serial number" bash -c '! grep -qwF -e "$1" -e "$2" -e "$3" "$4" "$5"' bash \
        "$(hostname)" "${uuid:4:8}" "$serial" "$scratch/report.json" "$scratch/ticket.$format"
done
verify "... and fits in a comment" test "$(wc -m <"$scratch/ticket.md")" -le 65536

verify "nagios, with an empty environment" bash -c 'env -i "$0" --format nagios | grep "^CUDA OK"' "$doctor"
verify "the prolog passes the job's GPU" env -i CUDA_DOCTOR="$doctor" SLURM_JOB_ID=7 SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=0 "$here/../../recipes/slurm-prolog"
