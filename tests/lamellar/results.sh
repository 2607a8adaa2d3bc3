# shellcheck shell=bash
# What each of Lamellar's examples must print. result_EXAMPLE judges the file $log, from $n PEs
# of Lamellar $version.
# shellcheck disable=SC2154

# says COUNT PATTERN: exactly COUNT lines match the extended regular expression.
says() {
    local found
    found=$(grep -cE -- "$2" "$log") || true
    [ "$found" = "$1" ] || { echo "expected $1 lines, found $found, that match: $2" && return 1; }
}

# each_pe_says COUNT PATTERN: the same for every PE, whose number stands in for @.
each_pe_says() {
    local pe
    for ((pe = 0; pe < n; pe++)); do says "$1" "${2//@/$pe}"; done
}

# list LENGTH FORMULA: a pattern for the Rust list whose element i is FORMULA.
list() {
    local i text=
    for ((i = 0; i < $1; i++)); do text+=", $(($2))"; done
    echo "\[${text#, }\]"
}

# array_says COUNT FORMULA: an array of 100 was printed with FORMULA as element i of each pe.
array_says() {
    local pe
    for ((pe = 0; pe < n; pe++)); do says "$1" "^\[pe $pe data\] $(list $((100 / n)) "$2")"; done
}

block='pe * 100 / n + i'
cyclic='pe + i * n'

result_array_am() {
    if [[ $version = 0.7.* ]]; then
        says $((100 * n)) 'in RdmaAM on pe'
        array_says 1 "($block) % n"
        says 1 "^sum: Some\($((50 * (n - 1)))\)"
    else
        # One message, to the last PE, which writes its own number.
        says 1 "in RdmaAM on pe $((n - 1))"
        says 1 "^\[0\] after $(list $((100 / n)) 'i == n - 1 ? i : 255')"
        says 1 "^sum: Some\($(((99 * 255 + n - 1) % 256))\)"
    fi
}

result_am_return_usize() {
    says 2 "return result: $((n - 1))$"
    says 2 "return result: $(list "$n" i)"
    says 10 "return result: All\(\[$(seq -s, 0 $((n - 1))),\]\)"
    says 10 'return result: Pe\(([0-9]), \1\)'
}

result_am_return_am_usize() {
    result_am_return_usize
}

# It asserts on each of its million replies.
result_am_return_ordered() {
    says 1 '^Done!'
}

result_rdma_put() {
    says 2 "^\[$((n - 1))\] After $(list 100 0)"
    each_pe_says 1 "^\[@\] After $(list 100 'i % n')"
}

result_rdma_get() {
    says 2 "^\[0\] After $(list 100 'n - 1')"
    each_pe_says 1 "^\[@\] After (Ok\()?$(list 100 'i % n')"
}

result_rdma_am() {
    says $((n * n)) 'updating index'
    each_pe_says 1 '^\[@\] after Ok\(\[0\]\)'
}

# A member's message sleeps for 2 s and an outsider's for 1 s; the sender must wait for it.
result_team_am() {
    says $((n == 4 ? 10 : 4)) '^after team wait_all [1-9]'
    says $((n == 4 ? 2 : 0)) '^global pes:  (0 2|1)$'
}

result_random_team() {
    says $((2 * n)) '^Hello on'
    each_pe_says 1 '^\[@\] sub_team_path: \["\[[0-9]\] [^"]*", "\[[0-9]\] [^"]*"\]'
    says 0 'sub_team_path: \["\[([0-9])\].*"\[\1\]'
}

# Each member of the even team sends twice to its first member and twice to all.
result_darc() {
    local messages=$((n * (n / 2 + 1)))
    says $messages '^temp: 30$'
    says $messages '^global w: Some\(0\)'
    says "$n" '^done$'
}

# Each PE prints its string twice, and the change may arrive before the first time.
result_string_darc() {
    local target=$((n - 1)) changed
    [[ $version != 0.7.* ]] || target=1
    changed=$(grep -c "^\[PE: $target\] Modified string from 0" "$log") ||
        { echo "PE $target's string did not change" && return 1; }
    says $((2 * n - changed)) '^\[PE: ([0-9])\] Orig String on PE: \1'
}

result_dist_hashmap() {
    local key
    for key in {0..9}; do
        says "$n" "^$key$"
        says 1 "^\[$((key % n))\] local data.*\b$key: $key\b"
    done
}

# The sums by dist_iter().reduce() are not judged: Lamellar sometimes drops a thread's share of
# them, even in one process with no backend.
result_dist_array_reduce() {
    local gets=4
    [[ $version != 0.7.* ]] || gets=2
    array_says 1 "$block"
    array_says 1 "$cyclic"
    says $gets "from (block|cyclic) array (Ok\()?$(list 100 i)"
    says 1 '^cyclic_sum Some\(4950\).* block_sum Some\(4950\).* calculated sum'
    says 1 '^block min: Some\(0\) cyclic min: Some\(0\)'
}

# Every PE tries every element, and exactly one wins it.
result_atomic_compare_exchange() {
    each_pe_says 1 "^\[pe @ data\] \[$n, $n\]"
    awk -v elements=$((100000 * n)) '/^num_failed/ { won += $4 }
        END { print won, "exchanges won on", elements, "elements"; exit won != elements }' "$log"
}

result_array_put_get() {
    array_says 2 "$block"
    array_says 2 "$cyclic"
    says 1 "^PE0, lmr Ok\($(list 100 'i < 50 ? 0 : i')"
}

result_global_lock_array() {
    says "$n" 'got collective write lock'
    array_says 1 "2 * pe + $block"
}
