# shellcheck shell=bash disable=SC2154 # the libraries set the globals
use containerd
start_containerd containerd <<<"$without_kubernetes"
use_namespace test

after_case() {
    local id
    for id in $(ctr task list -q); do ctr task delete --force "$id"; done
    for id in $(ctr container list -q); do ctr container delete "$id"; done
}

run_cases containerd leftovers
