# shellcheck shell=bash

test_the_mips64el_package_is_clean_under_lintian() {
    expect_clean_under_lintian "$(build_package mips64el)"
}

test_the_mips64el_package_installs_and_runs_a_container_in_the_Loongson_guest() {
    expect_it_works_in loongson-v1 "$(build_package mips64el)"
}
