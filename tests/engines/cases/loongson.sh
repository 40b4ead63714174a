# shellcheck shell=bash disable=SC2016,SC2154 # the container's shell expands the quoted words
# Docker on a Loongson-3 kernel.

test_the_host_is_a_Loongson_with_overlay2() {
    expect_output "mips64 overlay2 sampan" \
        engine info --format '{{.Architecture}} {{.Driver}} {{.DefaultRuntime}}'
    expect_match "Loongson-3.*KernelPageSize: +16 kB" run -- cat /proc/cpuinfo /proc/self/smaps
}

test_a_layer_is_built_on_the_imported_image() {
    lines "FROM $image" 'RUN uname -m >/built-on' >Dockerfile
    DOCKER_BUILDKIT=0 engine build --network none -t built .
    image=built expect_output mips64 run -- cat /built-on
}

# The capability is there, so only the filter can refuse the call.
test_the_default_seccomp_profile_holds() {
    expect_failure "Operation not permitted" run --cap-add SYS_ADMIN -- swapoff /bin/busybox
    expect_failure "Text file busy" \
        run --cap-add SYS_ADMIN --security-opt seccomp=unconfined -- swapoff /bin/busybox
}

test_a_volume_keeps_its_files() {
    run -v kept:/data -- sh -c 'echo cargo >/data/file'
    expect_output cargo run -v kept:/data:ro -- cat /data/file
}

test_a_granted_disk_is_written_and_another_is_refused() {
    expect_failure "^$(stat -c %t:%T /dev/vdc).*/dev/root: Operation not permitted" \
        run --device /dev/vdc:/dev/disk -- sh -c \
        "stat -c %t:%T /dev/disk >&2; echo cargo >/dev/disk
         mknod /dev/root b $(stat -c '%Hr %Lr' /dev/vda) && true </dev/root"
    expect_output cargo head -c 5 /dev/vdc
}

test_the_memory_limit_holds() {
    expect_exit 137 "^$((16 << 20))$" run --memory 16m --memory-swap 16m -- sh -c \
        'cat /sys/fs/cgroup/memory/memory.limit_in_bytes; exec dd if=/dev/zero of=/dev/null bs=64M count=1'
}

test_rlimits_have_the_numbers_of_MIPS() {
    expect_match "open files +123 +456" run --ulimit nofile=123:456 -- cat /proc/self/limits
}

test_signal_127_arrives_and_the_container_is_stopped_and_removed() {
    local pid
    engine run -d --name box "${default_options[@]}" "$image" sh -c \
        'trap "echo caught 127" 127; trap "exit 15" TERM; echo ready; sleep 9999 & while :; do wait; done'
    pid=$(inspect box '{{.State.Pid}}')
    await_ready box
    engine kill --signal 127 box
    eventually expect_output "$(lines ready "caught 127")" engine logs box
    engine stop box
    expect_output 15 inspect box '{{.State.ExitCode}}'
    engine rm box
    is_gone "$pid"
}
