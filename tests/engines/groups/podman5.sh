# shellcheck shell=bash disable=SC2154 # lib/group and sandbox.sh set the globals
# The cache may be in a home that the rootless user cannot enter.
podman_prefix=$work/podman5
mkdir "$podman_prefix"
mount --bind "${CONDA_TOOLS%/bin}" "$podman_prefix"
# shellcheck source=/dev/null
source "$engines/groups/podman.sh"
