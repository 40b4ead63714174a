# shellcheck shell=bash disable=SC2154 # podman5.sh sets the prefix
use podman
need "${podman_prefix:-/usr}"/bin/{podman,conmon} catatonit
configure_containers
start_podman
run_cases smoke containers cgroups exit-codes diagnosis podman pods leftovers

become_rootless
start_podman
label=rootless run_cases smoke containers exit-codes rootless pods leftovers
