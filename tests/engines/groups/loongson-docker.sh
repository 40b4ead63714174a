# shellcheck shell=bash
# In the Loongson-3 guest: Debian's Docker for mips64el.
use docker
start_docker main
run_cases smoke loongson exit-codes diagnosis leftovers
