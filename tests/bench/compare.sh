# shellcheck shell=bash
# Times commands side by side. They take turns, so that drift touches all alike.

# usage: compare ROUNDS LABEL COMMAND [LABEL COMMAND]...
# Prints each command's median and range, and its ratio to the first.
compare() {
    local rounds=$1 labels=() commands=() times=() round index start
    shift
    while [ $# -gt 0 ]; do
        labels+=("$1") commands+=("$2") times+=("")
        shift 2
    done
    for ((round = 0; round <= rounds; round++)); do
        for index in "${!commands[@]}"; do
            start=${EPOCHREALTIME/[.,]/}
            eval "${commands[index]}" >/dev/null 2>&1 || { echo "failed: ${commands[index]}" >&2; return 1; }
            # Round 0 warms the caches.
            [ "$round" = 0 ] || times[index]+="$((${EPOCHREALTIME/[.,]/} - start)) "
        done
    done
    for index in "${!commands[@]}"; do
        echo "${labels[index]}|$(tr ' ' '\n' <<<"${times[index]% }" | sort -n | tr '\n' ' ')"
    done | awk -F'|' '{
        count = split($2, time, " "); median = time[int((count + 1) / 2)]
        if (NR == 1) base = median
        printf "%-46s %9.1f ms  (%.1f to %.1f)  x%.2f\n", $1, median / 1e3, time[1] / 1e3, time[count] / 1e3, median / base
    }'
    echo
}
