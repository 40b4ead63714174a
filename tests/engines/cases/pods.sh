# shellcheck shell=bash disable=SC2016,SC2034,SC2154 # the container's shell expands the quoted words

test_the_members_of_a_pod_share_its_name_and_its_loopback() {
    local default_options=(--pod shop)
    engine pod create --name shop --network none --infra-image "$image" --infra-command /bin/idle
    engine run -d --name server --pod shop "$image" httpd -f -p 127.0.0.1:8080 -h /srv
    expect_run_by_sampan server
    eventually expect_output "$(lines shop "from the image")" run -- sh -c \
        'hostname; wget -qO- http://127.0.0.1:8080/file'
    engine pod rm -f -t 0 shop
}
