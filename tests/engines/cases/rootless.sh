# shellcheck shell=bash disable=SC2016 # the container's shell expands the quoted words
# Podman for the user 4000, who is also in the group 4001.

test_root_in_the_container_is_the_user_outside() {
    run -v "$PWD:/data" -- sh -c 'touch /data/root /data/app; chown app /data/app'
    expect_output "$(lines 4000 500999)" stat -c %u root app
}

test_keep_id_keeps_the_users_id_for_run_and_exec() {
    start box --userns keep-id -v "$PWD:/data"
    expect_run_by_sampan box
    expect_output "$(lines 4000 4000)" engine exec box sh -c \
        'id -u; stat -c %u /proc/1; touch /data/file'
    expect_output 4000 stat -c %u file
}

test_keep_groups_opens_the_files_of_the_users_other_groups() {
    echo shared >file
    chown 0:4001 file
    chmod 040 file
    expect_failure "Permission denied" run -v "$PWD:/data" -- cat /data/file
    expect_output shared run --group-add keep-groups -v "$PWD:/data" -- cat /data/file
}
