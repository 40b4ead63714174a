# shellcheck shell=bash
# A program that only execve finds fault with says why, in runc's words and with its exit code.

test_a_missing_interpreter_is_named() {
    expect_exit 255 "/broken/script.*no such file or directory" run -- /broken/script
    expect_also "interpreter.*/usr/bin/perl"
}

test_a_missing_dynamic_loader_is_named() {
    local loader
    loader=$(grep -aom 1 '/lib[^ ]*/ld[-a-z0-9_]*\.so\.[0-9]' /bin/true)
    expect_exit 255 "/broken/dynamic.*no such file or directory" run -- /broken/dynamic
    expect_also "loader.*$loader"
}

test_a_script_with_CRLF_line_ends_is_called_so() {
    expect_exit 255 "/broken/dos.*no such file or directory" run -- /broken/dos
    expect_also CRLF
}

test_a_program_for_another_CPU_names_both_CPUs() {
    need_no_emulator
    expect_exit 255 "/broken/foreign.*exec format error" run -- /broken/foreign
    expect_both_cpus
}

test_exec_names_a_missing_interpreter_too() {
    start box
    expect_failure "interpreter.*/usr/bin/perl" engine exec box /broken/script
}
