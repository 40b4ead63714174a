# shellcheck shell=bash disable=SC2154 # tests/package/run sets the globals

test_make_install_fills_DESTDIR_and_uninstall_empties_it() {
    local where=(DESTDIR="$PWD/a stage" PREFIX=/opt/boat) prefix="$PWD/a stage/opt/boat"
    make_here install "${where[@]}"
    expect_a_container_from "$prefix/bin/sampan"
    expect_match "/opt/boat/share/man/man8/sampan-run.8$" find "$prefix" -name sampan-run.8
    expect_output "" find "a stage" -type f ! -path "a stage/opt/boat/*"
    expect_output "" cmp "$build/sampan" "$prefix/bin/sampan"
    expect_match "userns," cat "$prefix/share/apparmor/extra-profiles/sampan"
    make_here install-strip "${where[@]}"
    expect_output "" nm --quiet "$prefix/bin/sampan"
    touch "$prefix/bin/another"
    make_here uninstall "${where[@]}"
    expect_output "$prefix/bin/another" find "$prefix" ! -type d -o -name '*sampan*'
}

test_a_packagers_flags_add_to_those_that_the_build_needs() {
    local object=$PWD/out/obj/runtime/cli/version.o
    make_here OUT="$PWD/out" WERROR=1 CPPFLAGS=-D_FORTIFY_SOURCE=2 CXXFLAGS=-O0 "$object"
    expect_match "$(sampan --version | awk 'NR == 1 { print $NF }')" strings "$object"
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
