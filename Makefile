# make              build/sampan
# make ARCH=CPU     build/CPU/sampan, for a CPU of the table below
# CPPFLAGS, CXXFLAGS and LDFLAGS add to what the build needs. `make install-strip` strips.
# docs/architecture.md lists the targets that test, and docs/performance.md those that measure.

VERSION := 0.1.0
COMMIT := $(or $(shell git rev-parse --short=12 HEAD 2>/dev/null),unknown)

triplet.mips64el := mips64el-linux-gnuabi64
triplet.arm64 := aarch64-linux-gnu

# Sysroots, guest kernels and peers: slow to fetch, and the same for every checkout.
export SAMPAN_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sampan
OUT ?= build

ifeq ($(ARCH),)
BUILD := $(OUT)
else
TRIPLET := $(or $(triplet.$(ARCH)),$(error ARCH=$(ARCH): cross builds are for mips64el and arm64))
BUILD := $(OUT)/$(ARCH)
CXX := $(TRIPLET)-g++
SYSROOT := $(SAMPAN_CACHE)/sysroot/$(ARCH)
SYSROOT_READY := $(SYSROOT)/ready
INCLUDES := -isystem $(SYSROOT)/usr/include
LIBRARY_PATH_FLAGS := -L$(SYSROOT)/usr/lib/$(TRIPLET)
endif

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(filter -j%,$(MAKEFLAGS) $(shell echo "$$MAKEFLAGS")),)
MAKEFLAGS += -j$(shell nproc)
endif

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wno-missing-field-initializers \
	-Wno-psabi $(if $(WERROR),-Werror)
LANGUAGE := -std=c++20 -I. -D_FILE_OFFSET_BITS=64
HARDENING := -fstack-protector-strong -fstack-clash-protection \
	$(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CXXFLAGS)),,-D_FORTIFY_SOURCE=3) -D_GLIBCXX_ASSERTIONS
# A command lives for a millisecond or two, and spends more of it on page faults than in its code.
CXXFLAGS ?= -Os
PRODUCT_FLAGS = $(HARDENING) -ffunction-sections -fdata-sections $(CXXFLAGS)
# Tests are not timed, and Catch2 takes three times as long to compile with optimisation.
TEST_FLAGS := -O0

# glibc has the start file for a static PIE on some CPUs only; MIPS is not among them.
HAS_STATIC_PIE = $(filter /%,$(shell $(CXX) -print-file-name=rcrt1.o))
STATIC = $(if $(HAS_STATIC_PIE),-static-pie,-static)
# Packed relocations are a thirtieth of the size. Only these two linkers' targets know them.
STATIC += $(if $(filter x86_64-% i686-%,$(MACHINE)),-z pack-relative-relocs)
# glibc warns of calls that would need dlopen or NSS at run time: that must break the build.
LINK_FLAGS = $(STATIC) -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections,--fatal-warnings \
	$(CXXFLAGS) $(LDFLAGS)
# The build id keys the cache of seccomp filters.
LIBRARIES := -Wl,--build-id $(LIBRARY_PATH_FLAGS) -lseccomp -lcap

sources = $(sort $(shell find $(1) -name '*.cpp' 2>/dev/null))
objects = $(patsubst %.cpp,$(BUILD)/obj/%.o,$(call sources,$(1)))

BASE := $(call objects,arch)
CORE := $(filter-out $(BUILD)/obj/runtime/cli/%,$(call objects,libns libcgroup runtime))
TEST_SUPPORT := $(call objects,tests/support)
TOOLS := $(patsubst tests/tools/%.cpp,$(BUILD)/tests/%,$(call sources,tests/tools))

.PHONY: all test-programs clean
.DELETE_ON_ERROR:

all: $(BUILD)/sampan

$(BUILD)/sampan: $(call objects,runtime/cli) $(CORE) $(BASE)
	$(CXX) -o $@ $^ $(LINK_FLAGS) $(LIBRARIES)

$(BUILD)/obj/%.o: %.cpp Makefile | $(SYSROOT_READY)
	@mkdir -p $(@D)
	$(LAUNCHER) $(CXX) $(LANGUAGE) $(INCLUDES) $(DEFINES) $(CPPFLAGS) $(WARNINGS) $(FLAGS) -MMD -MP -c -o $@ $<

FLAGS = $(PRODUCT_FLAGS)
$(BUILD)/obj/runtime/spec/json_%.o: FLAGS += -O2
$(BUILD)/obj/tests/%.o: FLAGS = $(TEST_FLAGS)
$(BUILD)/obj/tests/tools/%.o $(BUILD)/obj/tests/bench/%.o: FLAGS = -O2

# This saves a quarter of a test file's time, but would keep ccache from caching it.
ifeq ($(LAUNCHER),)
PRECOMPILED := $(BUILD)/obj/tests/precompiled.hpp
$(call objects,tests/integration tests/unit): $(PRECOMPILED).gch
$(call objects,tests/integration tests/unit): private FLAGS = $(TEST_FLAGS) -include $(PRECOMPILED)
$(PRECOMPILED).gch: tests/precompiled.hpp Makefile | $(SYSROOT_READY)
	@mkdir -p $(@D)
	$(CXX) $(LANGUAGE) $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(TEST_FLAGS) -MMD -MP -o $@ $<
endif

# The stamp's name holds the commit, so that a new one builds this object again.
$(BUILD)/obj/runtime/cli/version.o: DEFINES := -DSAMPAN_VERSION='"$(VERSION)"' -DSAMPAN_COMMIT='"$(COMMIT)"'
$(BUILD)/obj/runtime/cli/version.o: $(BUILD)/obj/version-$(VERSION)-$(COMMIT)
$(BUILD)/obj/version-%:
	@mkdir -p $(@D) && rm -f $(@D)/version-* && touch $@

$(SYSROOT)/ready:
	scripts/sysroot $(ARCH)

test-programs: $(BUILD)/sampan $(BUILD)/tests/unit $(BUILD)/tests/integration $(BUILD)/tests/probe $(TOOLS)

$(BUILD)/tests/unit: $(call objects,tests/unit) $(TEST_SUPPORT) $(CORE) $(BASE)
$(BUILD)/tests/integration: $(call objects,tests/integration) $(TEST_SUPPORT) $(BASE)
$(BUILD)/tests/probe: $(call objects,tests/probe) $(BASE)
$(BUILD)/tests/differential: $(call objects,tests/differential) $(BASE) \
	$(patsubst %,$(BUILD)/obj/tests/support/%.o,files host process terminal)
$(BUILD)/tests/bench: $(call objects,tests/bench libcgroup) $(BASE)
$(TOOLS): $(BUILD)/tests/%: $(BUILD)/obj/tests/tools/%.o $(BASE)

$(addprefix $(BUILD)/tests/,unit integration probe differential bench) $(TOOLS):
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ -static -Wl,--gc-sections $(LDFLAGS) $(LIBRARIES)

# A program for each ABI that the target's kernel serves beside the native one.
abis.mips64el-linux-gnuabi64 := n32 o32
abis.x86_64-linux-gnu := i386 x32
abis.aarch64-linux-gnu := arm
MACHINE := $(or $(TRIPLET),$(shell $(CXX) -dumpmachine))
ABI_PROGRAMS := $(addprefix $(BUILD)/tests/abi/,$(abis.$(MACHINE)))
# $(call assemble,TRIPLET,SOURCE,FLAGS,LINKER_EMULATION)
assemble = $(1)-as $(3) -o $@.o tests/abi/$(2).s && $(1)-ld -m $(4) -o $@ $@.o && rm $@.o
assemble.n32 = $(call assemble,$(MACHINE),mips,-n32 --defsym READ=6000 --defsym EXIT=6058,elf32ltsmipn32)
assemble.o32 = $(call assemble,$(MACHINE),mips,-32 -mips2 --defsym READ=4003 --defsym EXIT=4001,elf32ltsmip)
assemble.i386 = $(call assemble,$(MACHINE),i386,--32,elf_i386)
assemble.x32 = $(call assemble,$(MACHINE),x32,--64,elf_x86_64)
assemble.arm = $(call assemble,arm-linux-gnueabihf,arm,,armelf_linux_eabi)

$(BUILD)/tests/integration: | $(ABI_PROGRAMS)
$(ABI_PROGRAMS): $(wildcard tests/abi/*.s)
	@mkdir -p $(@D)
	$(assemble.$(@F))

PREFIX ?= /usr/local
STRIP ?= $(if $(TRIPLET),$(TRIPLET)-)strip
# SOURCE:DESTINATION, below PREFIX/share.
SHARED_FILES := $(foreach page,$(wildcard man/*.8),$(page):man/man8/$(notdir $(page))) \
	packaging/copyright:doc/sampan/copyright \
	packaging/apparmor:apparmor/extra-profiles/sampan \
	packaging/completion/bash:bash-completion/completions/sampan \
	packaging/completion/zsh:zsh/site-functions/_sampan \
	packaging/completion/fish:fish/vendor_completions.d/sampan.fish
DEB_ARCH = $(or $(ARCH),$(shell dpkg --print-architecture))

.PHONY: install install-strip uninstall deb
install install-strip: $(BUILD)/sampan
	install -D -m 755 $(if $(filter %-strip,$@),-s --strip-program=$(STRIP)) $< "$(DESTDIR)$(PREFIX)/bin/sampan"
	@for pair in $(SHARED_FILES); do \
		install -D -m 644 "$${pair%:*}" "$(DESTDIR)$(PREFIX)/share/$${pair#*:}" || exit; done

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/sampan"
	@for pair in $(SHARED_FILES); do rm -f "$(DESTDIR)$(PREFIX)/share/$${pair#*:}" || exit; done
	@rmdir "$(DESTDIR)$(PREFIX)/share/doc/sampan" 2>/dev/null || true

deb: $(BUILD)/sampan
	rm -rf $(BUILD)/deb
	$(MAKE) install-strip PREFIX=/usr DESTDIR=$(BUILD)/deb
	$(STRIP) --remove-section=.comment $(BUILD)/deb/usr/bin/sampan
	VERSION=$(VERSION) COMMIT=$(COMMIT) CXX=$(CXX) DEB_ARCH=$(DEB_ARCH) SYSROOT=$(SYSROOT) \
		packaging/make-deb $(BUILD)/deb $(OUT)/sampan_$(VERSION)_$(DEB_ARCH).deb

# test-GUEST runs the integration suite there, as on Linux 4.19 with OLD_KERNEL=ENOSYS or EPERM.
# shell-GUEST gives a shell there, in a bundle.
guests.mips64el := loongson-v2 loongson-v1 malta
guests.arm64 := arm64
GUESTS := $(guests.mips64el) $(guests.arm64)
HOST_ARCH := $(shell dpkg --print-architecture 2>/dev/null)
RUN_GUEST = OUT=$(OUT) tests/guest/run

.PHONY: $(foreach kind,test shell,$(GUESTS:%=$(kind)-%)) test-guest-smoke test-old-kernel \
	$(foreach cpu,mips64el arm64,sampan-$(cpu) suite-$(cpu)) suite-programs
suite-programs: $(BUILD)/sampan $(BUILD)/tests/integration $(BUILD)/tests/probe $(TOOLS)
sampan-mips64el sampan-arm64: sampan-%:
	$(MAKE) ARCH=$(filter-out $(HOST_ARCH),$*) all
suite-mips64el suite-arm64: suite-%: sampan-%
	$(MAKE) ARCH=$(filter-out $(HOST_ARCH),$*) suite-programs

$(guests.mips64el:%=test-%): suite-mips64el
$(guests.arm64:%=test-%): suite-arm64
$(GUESTS:%=test-%): test-%:
	$(RUN_GUEST) $* suite $(OLD_KERNEL:%=--old-kernel %)

$(guests.mips64el:%=shell-%): sampan-mips64el
$(guests.arm64:%=shell-%): sampan-arm64
$(GUESTS:%=shell-%): shell-%:
	$(RUN_GUEST) $* shell

test-guest-smoke: sampan-mips64el
	$(RUN_GUEST) loongson-v2 smoke

test-guest-faults:
	tests/guest/check-faults loongson-v2

test-old-kernel: suite-programs
	tests/confine $(BUILD)/tests/old_kernel ENOSYS $(BUILD)/tests/integration
	tests/confine $(BUILD)/tests/old_kernel EPERM $(BUILD)/tests/integration

# Each suite is a target, and tests/run adds up their results. `make test TESTS=SET` picks a set.
tests.quick := test-unit test-integration test-demo test-guide test-docker-smoke test-guest-smoke
tests.ci := $(tests.quick) test-integration-v2 test-old-kernel test-engines test-corpus \
	test-sanitized test-package test-differential bench-tiny
tests.full := $(filter-out test-engines test-package,$(tests.ci)) test-arm64 test-systemd \
	test-systemd-v1 test-engines-all test-package-all test-differential-long test-upgrade
# A MIPS guest keeps one core busy, so these run beside the others.
beside.ci := test-loongson-v2 test-loongson-v1
beside.full := $(beside.ci) test-malta test-loongson-old-kernel loongson-docker test-guest-faults
TESTS ?= quick
NEEDS_ROOT = @[ "$$(id -u)" = 0 ] || { echo "$@ needs root: run it with sudo"; exit 77; }

.PHONY: lint demo test test-full $(tests.ci) $(tests.full) $(beside.full)
lint:
	scripts/lint
	scripts/check-arch
demo: $(BUILD)/sampan
	@scripts/demo $<
test: test-programs $(if $(beside.$(TESTS)),suite-mips64el,sampan-mips64el)
	+@tests/run $(tests.$(TESTS)) --beside $(beside.$(TESTS))
test-full:
	$(MAKE) test TESTS=full

test-unit: $(BUILD)/tests/unit
	$(if $(filter 0,$(shell id -u)),tests/confine) $<
test-integration test-integration-v2: suite-programs
	$(NEEDS_ROOT)
	tests/confine $(if $(filter %-v2,$@),--v2) $(BUILD)/tests/integration
test-upgrade: suite-programs
	$(NEEDS_ROOT)
	release=$$(scripts/build-release) && for layout in '' --v2; do \
		SAMPAN_RELEASE=$$release tests/confine $$layout $(BUILD)/tests/integration '[upgrade]' || exit; done
test-demo: $(BUILD)/sampan
	$(if $(filter 0,$(shell id -u)),tests/confine) scripts/demo $< | grep 'pid 1, uid 0'
test-systemd test-systemd-v1: test-%: suite-programs
	$(RUN_GUEST) $* suite --package runc,strace
test-loongson-old-kernel: suite-mips64el
	$(RUN_GUEST) loongson-v1 suite --old-kernel ENOSYS
	$(RUN_GUEST) loongson-v2 suite --old-kernel EPERM

# The same cases each time, and many new ones.
.PHONY: differential-programs
differential-programs: $(BUILD)/sampan $(BUILD)/tests/differential $(BUILD)/tests/probe
test-differential test-differential-long: differential-programs
	$(NEEDS_ROOT)
	OUT=$(OUT) tests/differential/run $(if $(filter %-long,$@),random 2000,0 200)
	OUT=$(OUT) tests/differential/run --v2 $(if $(filter %-long,$@),random 500,200 80)

engines.test-docker-smoke := docker-smoke
engines.test-engines := docker containerd podman
engines.test-engines-all := all
test-docker-smoke test-engines test-engines-all: $(BUILD)/sampan
	$(NEEDS_ROOT)
	tests/engines/run $(engines.$@)
loongson-docker: sampan-mips64el
	tests/engines/run $@
test-package test-package-all: $(BUILD)/sampan
	$(NEEDS_ROOT)
	+OUT=$(OUT) tests/package/run $(if $(filter %-all,$@),all,manual install)

# BENCH holds options for tests/bench/run, such as --publish. Each takes the whole machine.
BENCHES := $(addprefix bench-,overhead volumes density tiny)
GUEST_BENCHES := bench-speed-guests bench-overhead-guest
RUN_BENCH = OUT=$(OUT) tests/bench/run $(BENCH)

.PHONY: bench bench-all bench-programs bench-mips64el $(BENCHES) $(GUEST_BENCHES)
bench-programs: $(BUILD)/sampan $(BUILD)/tests/bench $(TOOLS)
bench-mips64el: bench-programs
	$(MAKE) ARCH=$(filter-out $(HOST_ARCH),mips64el) bench-programs
bench $(BENCHES): bench-programs
$(GUEST_BENCHES) bench-all: bench-mips64el
bench:
	$(RUN_BENCH) speed
$(BENCHES) $(GUEST_BENCHES): bench-%:
	$(RUN_BENCH) $*
bench-all:
	$(RUN_BENCH) speed speed-guests overhead overhead-guest volumes density

# The product's code under ASan and UBSan, for the fuzzer and the unit tests alike. The unit tests'
# own objects are the usual ones: they are slow to compile, and not what is being tested.
SANITIZED := $(BUILD)/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all
sanitized = $(patsubst $(BUILD)/obj/%,$(SANITIZED)/%,$(1))
FUZZ_SECONDS ?= 60

$(SANITIZED)/%.o: %.cpp
	@mkdir -p $(@D)
	$(LAUNCHER) clang++ $(LANGUAGE) $(SANITIZERS) -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS \
		-gline-tables-only -MMD -MP -c -o $@ $<

$(SANITIZED)/fuzz: $(call sanitized,$(call objects,tests/fuzz) $(CORE) $(BASE))
	clang++ -o $@ $^ $(SANITIZERS) -fsanitize=fuzzer $(LIBRARIES)

$(SANITIZED)/unit: $(call sanitized,$(CORE) $(BASE)) $(call objects,tests/unit) $(TEST_SUPPORT)
	clang++ -o $@ $^ $(SANITIZERS) $(LIBRARIES)

.PHONY: fuzz
fuzz: $(SANITIZED)/fuzz
	tests/fuzz/run $< $(FUZZ_SECONDS) $(FUZZ_TARGETS)

test-corpus: $(SANITIZED)/fuzz
	tests/fuzz/run $< 0

test-sanitized: $(SANITIZED)/unit
	$(if $(filter 0,$(shell id -u)),tests/confine) $<

test-guide: $(BUILD)/sampan
	$(NEEDS_ROOT)
	for page in README.md docs/by-hand.md; do \
		tests/confine tests/integration/by_hand_guide $< $$page || exit; done

clean:
	rm -rf $(OUT)

-include $(shell find $(BUILD)/obj $(SANITIZED) -name '*.d' 2>/dev/null)
