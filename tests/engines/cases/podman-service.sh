# shellcheck shell=bash disable=SC2154 # the libraries set the globals

test_a_container_runs_as_a_service_of_systemd() {
    bounded systemd-run --unit shop -p Type=notify -p NotifyAccess=all -p Delegate=yes \
        -p "ExecStop=${client[*]} stop box" "${client[@]}" run -d --name box --cgroups split \
        --sdnotify conmon "${default_options[@]}" "$image" idle
    expect_run_by_sampan box
    expect_match "^0::/system.slice/shop.service/" cat "/proc/$(inspect box '{{.State.Pid}}')/cgroup"
    await_ready box
    bounded systemctl stop shop
    expect_output 15 inspect box '{{.State.ExitCode}}'
}
