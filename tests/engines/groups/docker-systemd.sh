# shellcheck shell=bash
# In a guest: Docker as Debian sets it up, with the systemd driver on cgroup v2 and AppArmor.
use docker
start_docker main
run_cases smoke cgroups systemd privileged leftovers
