# shellcheck shell=bash disable=SC2034,SC2154 # the libraries share their globals
use podman
need buildah
configure_containers

start_buildah() {
    local base
    client=("${as_user[@]}" env "BUILDAH_RUNTIME=$sampan" buildah)
    base=$(engine from scratch)
    engine add --quiet "$base" "$rootfs.tar" /
    engine config --env PATH=/bin "$base"
    engine commit --quiet --rm "$base" "$image" >/dev/null
}

after_case() { engine rm --all >/dev/null; }

start_buildah
run_cases buildah leftovers

become_rootless
start_buildah
label=rootless run_cases buildah leftovers
