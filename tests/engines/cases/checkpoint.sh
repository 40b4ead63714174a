# shellcheck shell=bash disable=SC2016 # the container's shell expands the quoted words
# Podman's checkpoints, in a guest that has CRIU.

# start_counter [OPTION...]: "box" counts SIGUSR1s in its memory, and in a tmpfs.
start_counter() {
    need criu
    engine run -d --name box --network none --tmpfs /mnt "$@" "${image:?}" sh -c '
        trap "n=\$((n + 1)); echo -n \$n >>/mnt/n; echo count \$(cat /mnt/n)." USR1
        echo ready
        sleep 9999 &
        while :; do wait; done'
    await_ready box
}

# expect_count NAME DIGITS
expect_count() {
    engine kill -s USR1 "$1"
    eventually expect_match "count $2\\." engine logs "$1"
}

test_a_container_with_a_terminal_is_checkpointed_and_restored() {
    start_counter --tty
    expect_count box 1
    engine container checkpoint box
    expect_output exited inspect box '{{.State.Status}}'
    engine container restore box
    expect_run_by_sampan box
    expect_count box 12
}

test_an_exported_checkpoint_is_restored_as_another_container() {
    start_counter --volume "$PWD:/data"
    expect_count box 1
    engine container checkpoint --leave-running --compress none --export box.tar box
    engine container restore --import box.tar --name copy
    expect_count box 12
    expect_count copy 12
    expect_output box.tar engine exec copy ls /data
}
