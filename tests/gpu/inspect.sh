# shellcheck shell=bash disable=SC2154,SC2016
# `inspect` predicts, the program then runs, and the two must agree.

[ -d "$parts/programs-12" ] || { echo "run tests/gpu/build.sh 12 first" >&2; exit 2; }
built=$scratch/ways
mkdir "$built"
sed "s|^|-o $built/|" <<WAYS | xargs -P "$(nproc)" -L 1 nvcc "$programs/hello.cu"
default
native -arch=sm_90
specific -gencode arch=compute_90a,code=sm_90a
older-cubin -gencode arch=compute_80,code=sm_80
older-ptx -gencode arch=compute_80,code=compute_80
newer -arch=sm_100
family -gencode arch=compute_100f,code=compute_100f
shared-runtime -arch=sm_90 -cudart shared
linked-apart -rdc=true -arch=sm_90 -Xlinker -s
WAYS

# usage: predicts FILE OUTCOME [FINDING]
predicts() {
    local printed=World
    [ "$2" != will-not-run ] || printed=Hello
    "$doctor" inspect --json "$1" >"$scratch/report.json"
    verify "${1##*/} $2" test "$(jq -r '[.predictions[].outcome, (.findings[] | select(.severity != "info") | .id)] | join(" ")' \
        "$scratch/report.json")" = "${*:2}" || jq .predictions,.findings "$scratch/report.json"
    record "inspect-${1##*/}"
    verify "... and ${1##*/} prints Hello $printed" test "$("$1")" = "Hello $printed"
    [ -n "${3:-}" ] || return 0
    "$doctor" run -q --json -o "$scratch/report.json" "$1" >/dev/null
    verify "... and run names $3" jq -e --arg id "$3" '[.findings[] | select(.severity == "error") | .id] == [$id]' "$scratch/report.json"
    record "run-${1##*/}"
}
predicts "$built/default" runs-after-jit
predicts "$built/native" runs-natively
predicts "$built/specific" runs-natively
predicts "$built/older-cubin" will-not-run no-code-for-gpu
predicts "$built/older-ptx" runs-after-jit
predicts "$built/newer" will-not-run no-code-for-gpu
predicts "$built/family" will-not-run no-code-for-gpu
predicts "$built/shared-runtime" runs-natively
predicts "$built/linked-apart" runs-natively
predicts "$parts/programs-12/hello" runs-after-jit
predicts "$parts/programs-12/later-minor" will-not-run ptx-too-new
predicts "$parts/programs-12/later-minor-native" runs-natively
predicts "$parts/programs-12/later-minor-grouped" will-not-run grouped-code-too-new

"$doctor" inspect --json python3 >"$scratch/report.json"
verify "PyTorch and JAX raise no warning" jq -e '.verdict == "healthy" and
    ([.predictions[] | select(.outcome | startswith("runs")) | .name | split(" ")[0]] | contains(["PyTorch", "JAX"]))' "$scratch/report.json"
record inspect-python
