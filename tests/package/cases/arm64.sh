# shellcheck shell=bash

test_the_arm64_package_is_clean_under_lintian() {
    expect_clean_under_lintian "$(build_package arm64)"
}

test_the_arm64_package_installs_and_runs_a_container_in_the_arm64_guest() {
    expect_it_works_in arm64 "$(build_package arm64)"
}
