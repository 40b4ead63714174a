# shellcheck shell=bash disable=SC2034 # docker.sh reads the wrapper
# Two daemons, each in a network namespace of its own, with a veth pair between them.
use docker
need ip

# start_node NAME ADDRESS
start_node() {
    ip -n "$1" address add "$2/24" dev wire
    ip -n "$1" link set lo up
    ip -n "$1" link set wire up
    docker_wrapper=(nsenter "--net=/run/netns/$1" unshare --uts sh -c "hostname $1; exec \"\$@\"" sh)
    start_docker "$1"
}

ip netns add manager
ip netns add worker
ip -n manager link add wire type veth peer wire netns worker
start_node worker 192.0.2.2
start_node manager 192.0.2.1
engine swarm init --advertise-addr 192.0.2.1 --dispatcher-heartbeat 2s >/dev/null
token=$(engine swarm join-token --quiet worker)
use_docker worker
engine swarm join --token "$token" 192.0.2.1 >/dev/null
use_docker manager

# The cases follow one service through its life.
after_case() { :; }
run_cases swarm leftovers
