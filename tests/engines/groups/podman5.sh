# shellcheck shell=bash disable=SC2154 # lib/group and sandbox.sh set the globals
# The cache may be in a home that the rootless user cannot enter.
podman_prefix=$work/podman5
mkdir "$podman_prefix"
mount --bind "${CONDA_TOOLS%/bin}" "$podman_prefix"
# This build looks for its configuration under its own prefix.
export CONTAINERS_CONF=/etc/containers/containers.conf PODMAN_IGNORE_CGROUPSV1_WARNING=1
# shellcheck source=/dev/null
source "$engines/groups/podman.sh"
