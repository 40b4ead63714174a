# shellcheck shell=bash disable=SC2016,SC2034 # the container's shell expands the quoted words
# A Docker daemon that maps its containers' root to an ordinary user.

test_root_is_a_subordinate_user_of_the_host() {
    start box
    expect_run_by_sampan box
    expect_output 500000 stat -c %u "/proc/$(inspect box '{{.State.Pid}}')"
    expect_output "0 0 500000 65536" engine exec -t box sh -c 'echo $(id -u) $(cat /proc/self/uid_map)'
}

test_a_user_gets_a_terminal_and_a_volume() {
    expect_output /dev/pts/0 run -t -u app -v "$PWD:/data" -- sh -c 'tty; touch /data/file'
    expect_output 501000:501000 stat -c %u:%g file
}

test_the_namespaces_of_another_container_are_joined() {
    local default_options=() list='for kind in user net pid; do readlink /proc/self/ns/$kind; done'
    start first --network none
    expect_output "$(engine exec first sh -c "$list")" \
        run --{network,pid}=container:first -- sh -c "$list"
}
