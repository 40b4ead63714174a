# shellcheck shell=bash
use containerd
start_containerd test <<'END'
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
END

after_case() {
    local id
    for id in $(ctr task list -q); do ctr task delete --force "$id"; done
    for id in $(ctr container list -q); do ctr container delete "$id"; done
}

run_cases containerd leftovers
