# shellcheck shell=bash
# Docker and Podman with the systemd driver, on a host that has AppArmor.

test_a_container_is_a_scope_whose_limits_and_devices_outlast_a_reload() {
    local scope pid
    start box --memory 32m --cpus 0.5 --device /dev/vdc --cap-add MKNOD
    pid=$(inspect box '{{.State.Pid}}')
    scope=$(grep -Eo "(docker|libpod)-$(inspect box '{{.Id}}').scope" "/proc/$pid/cgroup")
    engine update --memory 48m box
    systemctl daemon-reload
    expect_output $((48 << 20)) systemctl show --value -p MemoryMax "$scope"
    expect_limits box $((48 << 20)) 50000
    expect_output 512 engine exec box sh -c 'head -c 512 /dev/vdc | wc -c'
    expect_failure "Operation not permitted" engine exec box sh -c \
        "mknod /dev/root b $(stat -c '%Hr %Lr' /dev/vda) && true </dev/root"
    engine kill box
    engine rm box
    eventually expect_output inactive systemctl show --value -p ActiveState "$scope"
}

test_the_default_AppArmor_profile_confines_run_and_exec() {
    start box
    expect_match '^((docker|containers)-default[^ ]* \(enforce\).?){2}$' \
        engine exec box cat /proc/{1,self}/attr/current
}
