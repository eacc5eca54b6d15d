# shellcheck shell=bash disable=SC2154,SC2016
# One fault at a time, each of which stops a real program, and the near misses that do not.

expect healthy "0 proven"
verify "all three routes ran" jq -e '[.facts.cuda.gpus[0].runs[] | select(.failure == null)] | length == 3' "$scratch/report.json"
had_head_start() { jq -e 'any(.facts.cuda.calls[]; .name == "cuLibraryGetModule" and .code == 0)' "$scratch/report.json"; }
verify "its PTX was compiled beside the context" had_head_start
RECORD='' expect eager-loading "0 proven" env CUDA_MODULE_LOADING=EAGER
verify "... and there it was not" test "$(had_head_start)" = false
# Named as the driver's own, so that nothing but loading it shows the fault.
crashing=$scratch/libnvidia-ptxjitcompiler.so.$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | head -n 1)
echo '__attribute__((constructor)) static void start(void) { __builtin_trap(); }' | cc -shared -fPIC -x c -o "$crashing" -
RECORD='' expect crashing-ptx-compiler "1 failed ptx-compiler-broken:launch" \
    first "$(directory_with crashing-jit libnvidia-ptxjitcompiler.so.1 "$crashing")"

expect stub "1 skipped driver-stub:launch" first "$stub"
expect stubs-directory "0 proven stubs-on-library-path:launch" first "$toolkit/lib64/stubs"
expect empty-libcuda "1 skipped driver-library-broken:launch" first "$(directory_with hollow libcuda.so.1 "$scratch/empty")"
head -c 100000 "$parts/driver-575/cuda-compat/libcuda.so.575.57.08" >"$scratch/cut"
expect truncated-libcuda "1 skipped driver-library-broken:launch" first "$(directory_with short libcuda.so.1 "$scratch/cut")"
expect compat-575 "1 skipped driver-shadowed:launch" first "$old_driver"
expect toolkit-compat "1 skipped driver-shadowed:launch" first "$toolkit/compat"
expect compat-595-alone "1 failed ptx-compiler-broken:launch" \
    first "$(directory_with compat-595 libcuda.so.1 "$parts/driver-595/cuda-compat/libcuda.so.595.45.04")"
expect compat-595-whole "0 proven" first "$parts/driver-595/cuda-compat"
expect empty-ptx-compiler "1 failed ptx-compiler-broken:launch" \
    first "$(directory_with no-jit libnvidia-ptxjitcompiler.so.1 "$scratch/empty")"
expect nvml-stub "0 proven nvml-unusable:launch" \
    first "$(directory_with nvml libnvidia-ml.so.1 "$toolkit/lib64/stubs/libnvidia-ml.so")"
expect jit-disabled "1 failed ptx-jit-disabled:launch" env CUDA_DISABLE_PTX_JIT=1
expect jit-forced "0 proven debug-variable-set:launch" env CUDA_FORCE_PTX_JIT=1
expect device-order "1 skipped device-order-invalid:launch" env CUDA_DEVICE_ORDER=pci

number=0
for value in '' -1 1 1,0 '"0"' all NoDevFiles GPU-deadbeef 0,0; do
    expect "visible-bad-$((number += 1))" "1 skipped visible-devices-invalid:launch" env CUDA_VISIBLE_DEVICES="$value"
done
number=0
for value in 0,1 ' 0' '0,' 0abc "${uuid:0:12}"; do
    expect "visible-good-$((number += 1))" "0 proven" env CUDA_VISIBLE_DEVICES="$value"
done
expect job-without-gpu "1 skipped job-without-gpu:none" env SLURM_JOB_ID=7 CUDA_VISIBLE_DEVICES=
expect job-is-not-widened "1 skipped visible-devices-invalid:none" env SLURM_JOB_ID=7 SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=1

for gib in 2 8; do
    expect "ulimit-$gib" "1 skipped address-space-limit:none" prlimit --as=$((gib << 30))
done
expect ulimit-32 "0 proven" prlimit --as=$((32 << 30))

expect uvm-covered "1 skipped uvm-node-unusable:none" with_mounts "mount --bind $scratch/empty /dev/nvidia-uvm"
install -m 660 -g video /dev/null "$scratch/forbidden"
as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
gpu_node=$(find /dev -maxdepth 1 -name 'nvidia[0-9]*' | head -n 1)
expect node-forbidden "1 skipped device-permission-denied:none device-node-unusable:none" with_mounts "mount --bind $scratch/forbidden $gpu_node" "${as_nobody[@]}"
expect unprivileged "0 proven" "${as_nobody[@]}"
expect empty-environment "0 proven" env -i
expect mps-without-daemon "0 proven" env CUDA_MPS_PIPE_DIRECTORY="$scratch/mps"

for runtime in 11.8 12.9; do
    expect "runtime-$runtime" "0 proven" env -i LD_LIBRARY_PATH="$parts/cudart-$runtime/nvidia/cuda_runtime/lib"
    verify "runtime $runtime moved the data" jq -e --arg version "$runtime" \
        '.facts.cuda | .runtime.version == $version and any(.gpus[0].runs[]; .route == "runtime")' "$scratch/report.json"
done
expect runtime-13.5 "0 proven" env -i LD_LIBRARY_PATH="$parts/cudart-13.5/nvidia/cu13/lib"
verify "a later minor is a note" says runtime-newer-minor

nvcc -o "$scratch/occupy" "$programs/occupy.cu"
expect gpu-full-for-admin "0 skipped" "$scratch/occupy"
verify "the process is named" says "(occupy, "
expect gpu-full-for-job "1 skipped gpu-memory-full:none" "$scratch/occupy" env SLURM_JOB_ID=7 SLURM_JOB_GPUS=0
