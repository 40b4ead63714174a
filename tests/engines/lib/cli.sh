# shellcheck shell=bash disable=SC2154 # the other libraries set the globals
# What Docker's and Podman's command lines have in common. ${client[@]} is the one in use.

engine() { bounded "${client[@]}" "$@"; }

# run [OPTION...] -- COMMAND...
run() {
    local options=()
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    engine run --rm "${default_options[@]}" "${options[@]}" "$image" "${@:2}"
}

# start NAME [OPTION...]: leaves an idle container running.
start() { engine run -d --name "$1" "${default_options[@]}" "${@:2}" "$image" idle >/dev/null; }

await_ready() { eventually expect_match ready engine logs "$1"; }

inspect() { engine inspect --format "$2" "$1"; }

# The engine's client on a terminal of 31 rows and 97 columns, with our stdin typed into it.
on_terminal() {
    SHELL=/bin/bash bounded script -qec "stty rows 31 cols 97; exec ${client[*]@Q} ${*@Q}" /dev/null
}

expect_run_by_sampan() {
    local id pid
    read -r id pid < <(inspect "$1" '{{.Id}} {{.State.Pid}}')
    expect_output "running $pid" runtime_state "$id"
}

# expect_limits NAME BYTES QUOTA: as the container itself sees them.
expect_limits() {
    if on_cgroup_v2; then
        expect_output "$(lines "$2" "$3 100000")" engine exec -w /sys/fs/cgroup "$1" \
            cat memory.max cpu.max
    else
        expect_output "$(lines "$2" "$3")" engine exec -w /sys/fs/cgroup "$1" \
            cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us
    fi
}
