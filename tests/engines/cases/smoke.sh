# shellcheck shell=bash disable=SC2016 # the container's shell expands these
# The least that Docker and Podman ask of a runtime.

test_run_prints_the_output_of_pid_1_and_nothing_else() {
    expect_output "1 box" run --hostname box -- sh -c 'echo $$ $(hostname)'
}

test_sampan_runs_a_detached_container_and_exec_enters_it() {
    start box --hostname box
    expect_run_by_sampan box
    expect_output "$(lines box idle)" engine exec box sh -c 'hostname; cat /proc/1/comm'
}
