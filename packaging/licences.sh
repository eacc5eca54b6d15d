#!/usr/bin/env bash
# Prints the crates that are linked into the binary, and each distinct licence text that they carry.
# usage: licences.sh TARGET
set -euo pipefail
cd "$(dirname "$0")/.."

echo "cuda-doctor is linked with these crates. Their source is on crates.io."
declare -A seen
cargo tree --locked --target "$1" --edges normal,no-proc-macro --prefix none --no-dedupe --format '{p} {l}' |
    grep -v '^cuda-doctor ' | sort -u | while read -r name version licence; do
    printf '\n==== %s %s: %s\n' "$name" "$version" "$licence"
    for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/{LICEN[SC]E,COPYING}*; do
        [ -f "$file" ] || continue
        sum=$(md5sum <"$file")
        if [ -n "${seen[$sum]:-}" ]; then echo "${file##*/}: as for ${seen[$sum]}"; else cat "$file"; fi
        seen[$sum]=${seen[$sum]:-$name}
    done
done
