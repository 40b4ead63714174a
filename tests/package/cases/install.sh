# shellcheck shell=bash disable=SC2154 # tests/package/run sets the globals

test_make_install_fills_DESTDIR_and_uninstall_empties_it() {
    local where=(DESTDIR="$PWD/a stage" PREFIX=/opt/boat) prefix="$PWD/a stage/opt/boat"
    make_here install "${where[@]}"
    expect_a_container_from "$prefix/bin/sampan"
    expect_match "/opt/boat/share/man/man8/sampan-run.8$" find "$prefix" -name sampan-run.8
    expect_output "" find "a stage" -type f ! -path "a stage/opt/boat/*"
    touch "$prefix/bin/another"
    make_here uninstall "${where[@]}"
    expect_output "$prefix/bin/another" find "$prefix" ! -type d -o -name '*sampan*'
}

test_the_package_installs_runs_a_container_and_goes_again() {
    local package dpkg=(dpkg --root="$PWD/root" --log=/dev/null)
    package=$(build_package "$(dpkg --print-architecture)")
    mkdir root
    "${dpkg[@]}" --install "$package"
    expect_a_container_from root/usr/bin/sampan
    expect_output "" "${dpkg[@]}" --verify sampan
    expect_match 'glibc \(= .*libcap2 \(= .*libseccomp \(= ' dpkg-deb --field "$package" Built-Using
    expect_match "Lesser General Public" cat root/usr/share/doc/sampan/copyright
    "${dpkg[@]}" --purge sampan
    expect_output "" find root -name '*sampan*'
}

test_the_package_is_clean_under_lintian() {
    expect_clean_under_lintian "$(build_package "$(dpkg --print-architecture)")"
}
