# shellcheck shell=bash
# For a guest only: these containers can change their host.

test_a_privileged_container_has_every_capability_and_no_confinement() {
    # Docker 20.10 knows the first 38 capabilities.
    expect_match '^CapEff:.00000(03f|1ff)ffffffff.Seccomp:.0.unconfined$' \
        run --privileged -- sh -c 'grep -E "CapEff|Seccomp:" /proc/self/status; cat /proc/self/attr/current'
}

test_a_privileged_container_mounts_a_disk_and_changes_the_host() {
    run --privileged -- sh -ec 'mke2fs /dev/vdc 1024; mount -t ext4 /dev/vdc /srv
        echo written >/srv/note; echo 42 >/proc/sys/vm/swappiness'
    expect_output 42 cat /proc/sys/vm/swappiness
    expect_failure "^$" grep /dev/vdc /proc/mounts
    expect_match written busybox strings /dev/vdc
}

test_a_privileged_exec_gains_capabilities_in_an_ordinary_container() {
    start box
    expect_failure "Operation not permitted" engine exec box ip link add extra type dummy
    engine exec --privileged box ip link add extra type dummy
}
