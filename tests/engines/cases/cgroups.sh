# shellcheck shell=bash disable=SC2016,SC2154 # the container's shell expands the quoted words
# What Docker and Podman do through a container's cgroup.

test_limits_are_set_shown_by_stats_and_updated_both_ways() {
    need_controllers memory cpu cpuset pids
    start box --memory 32m --memory-swap 32m --cpus 0.5 --cpuset-cpus 0 --pids-limit 20
    expect_limits box $((32 << 20)) 50000
    expect_match '^[0-9.]+[kKM]i?B / (32MiB|33.55MB) 2$' \
        engine stats --no-stream --format '{{.MemUsage}} {{.PIDs}}' box
    engine update --memory 64m --memory-swap 64m box
    expect_limits box $((64 << 20)) 50000
    engine update --memory 16m --memory-swap 16m --cpus 0.25 box
    expect_limits box $((16 << 20)) 25000
    expect_failure "^Cpus_allowed_list:.0.*can't fork" engine exec box sh -c \
        'grep Cpus_allowed_list /proc/self/status >&2
         for i in $(seq 20); do sleep 99 >/dev/null 2>&1 & done'
}

test_a_device_that_was_not_granted_cannot_be_opened() {
    local script='mknod /dev/fuse2 c 10 229 && true </dev/fuse2 && echo opened'
    if in_guest; then modprobe fuse; fi
    [[ -c /dev/fuse ]] || skip "needs /dev/fuse, as a harmless device outside the defaults"
    expect_failure "Operation not permitted" run --cap-add MKNOD -- sh -c "$script"
    expect_output opened run --cap-add MKNOD --device /dev/fuse -- sh -c "$script"
}

test_running_out_of_memory_kills_with_137() {
    need_controllers memory
    expect_exit 137 "^$" run --memory 16m --memory-swap 16m -- dd if=/dev/zero of=/dev/null bs=64M count=1
}

test_top_lists_every_process() {
    start box
    await_ready box
    eventually expect_match "idle.*sleep 9999" engine top box
}

test_pause_freezes_and_unpause_thaws() {
    local id pid
    start box
    read -r id pid < <(inspect box '{{.Id}} {{.State.Pid}}')
    await_ready box
    engine pause box
    expect_output "paused $pid" runtime_state "$id"
    # A thawed shell would end at once, and the queries below give it the time to.
    kill -USR1 "$pid"
    expect_output paused inspect box '{{.State.Status}}'
    expect_match 'ShdPnd:.0*[1-9]' cat "/proc/$pid/status"
    engine unpause box
    expect_output 10 engine wait box
}

test_a_paused_container_is_removed_by_force() {
    local pid
    start box
    pid=$(inspect box '{{.State.Pid}}')
    engine pause box
    engine rm -f box
    eventually is_gone "$pid"
}

test_what_outlives_init_in_the_hosts_pid_namespace_is_killed() {
    local pid
    pid=$(run --pid host -- sh -c 'sleep 9999 >/dev/null 2>&1 & echo $!')
    expect_match '^[0-9]+$' echo "$pid"
    eventually is_gone "$pid"
}
