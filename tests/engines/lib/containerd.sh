# shellcheck shell=bash disable=SC2034,SC2154 # the libraries share their globals
# A containerd daemon that holds the image.

need containerd ctr
containerd_socket=$work/containerd/socket

ctr() { bounded ctr --address "$containerd_socket" --namespace "$namespace" "$@"; }

# start_containerd NAMESPACE, with the rest of its config.toml on stdin.
start_containerd() {
    local home=$work/containerd
    namespace=$1
    state_root=/run/containerd/runc/$namespace
    mkdir "$home"
    {
        lines 'version = 2' "root = \"$home/root\"" "state = \"$home/state\"" \
            "grpc.address = \"$containerd_socket\""
        cat
    } >"$home/config.toml"
    start_daemon containerd containerd --config "$home/config.toml"
    [[ -e $rootfs.tar ]] || make_rootfs
    make_archive "$home/image.tar"
    eventually test -S "$containerd_socket"
    ctr image import "$home/image.tar" >/dev/null
}
