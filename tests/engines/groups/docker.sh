# shellcheck shell=bash
use docker
start_docker main '{"runtimes": {"debian-runc": {"path": "/usr/sbin/runc"}}}'
run_cases smoke containers cgroups exit-codes diagnosis docker leftovers
stop_daemon main

add_user remapped 4000
start_docker remapped '{"userns-remap": "remapped"}'
label=userns-remap run_cases userns-remap leftovers
