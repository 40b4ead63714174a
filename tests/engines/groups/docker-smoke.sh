# shellcheck shell=bash
use docker
start_docker main
run_cases smoke
