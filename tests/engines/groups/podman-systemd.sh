# shellcheck shell=bash
# In a guest: Podman with the systemd driver on cgroup v2, for root and for an ordinary user.
use podman
configure_containers systemd
start_podman
run_cases smoke cgroups systemd privileged pods checkpoint podman-service leftovers

become_rootless
start_podman
label=rootless run_cases smoke rootless-systemd pods leftovers
