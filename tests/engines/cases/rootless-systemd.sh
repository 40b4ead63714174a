# shellcheck shell=bash
# An ordinary user, to whom systemd gives the controllers cpu, memory and pids.

test_a_users_container_is_limited_updated_and_paused() {
    start box --memory 32m --cpus 0.5
    expect_match "/user@1000.service/.*libpod-.*\.scope" cat "/proc/$(inspect box '{{.State.Pid}}')/cgroup"
    expect_limits box $((32 << 20)) 50000
    engine update --memory 48m box
    expect_limits box $((48 << 20)) 50000
    engine pause box
    expect_match '^paused ' runtime_state "$(inspect box '{{.Id}}')"
    engine unpause box
    expect_run_by_sampan box
}

test_a_controller_that_the_user_lacks_is_named_with_the_cure() {
    expect_failure "cpuset" run --cpuset-cpus 0 -- true
    expect_also "Delegate="
}
