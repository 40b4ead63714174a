# shellcheck shell=bash
# Docker and Podman choose these exit codes from words in the runtime's message.

test_a_missing_program_exits_127() {
    expect_exit 127 "nope.*executable file not found in" run -- nope
    expect_exit 127 "/nope.*no such file or directory" run -- /nope
}

test_a_file_that_is_not_executable_exits_126() {
    expect_exit 126 "/broken/plain.*permission denied" run -- /broken/plain
}

test_a_failed_exec_says_why_and_spares_the_container() {
    start box
    expect_failure "nope.*executable file not found in" engine exec box nope
    expect_exit 126 "permission denied" engine exec box /broken/plain
    expect_run_by_sampan box
}
