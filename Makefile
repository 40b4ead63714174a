# make              build/sampan
# make ARCH=CPU     build/CPU/sampan, for a CPU of the table below
# The other targets are listed in the README.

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
CPPFLAGS += -isystem $(SYSROOT)/usr/include
LDFLAGS += -L$(SYSROOT)/usr/lib/$(TRIPLET)
endif

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(filter -j%,$(MAKEFLAGS) $(shell echo "$$MAKEFLAGS")),)
MAKEFLAGS += -j$(shell nproc)
endif

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wno-missing-field-initializers \
	-Wno-psabi $(if $(WERROR),-Werror)
LANGUAGE := -std=c++20 -I. -D_FILE_OFFSET_BITS=64
HARDENING := -fstack-protector-strong -fstack-clash-protection -D_FORTIFY_SOURCE=3 \
	-D_GLIBCXX_ASSERTIONS
CXXFLAGS ?= -O2
PRODUCT_FLAGS = $(HARDENING) -ffunction-sections -fdata-sections $(CXXFLAGS)
# Tests are not timed, and Catch2 takes three times as long to compile with optimisation.
TEST_FLAGS := -O0

# glibc has the start file for a static PIE on some CPUs only; MIPS is not among them.
HAS_STATIC_PIE = $(filter /%,$(shell $(CXX) -print-file-name=rcrt1.o))
STATIC = $(if $(HAS_STATIC_PIE),-static-pie,-static)
# glibc warns of calls that would need dlopen or NSS at run time: that must break the build.
LINK_FLAGS = $(STATIC) -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections,--fatal-warnings $(LDFLAGS)
LIBRARIES := -lseccomp -lcap

sources = $(sort $(shell find $(1) -name '*.cpp' 2>/dev/null))
objects = $(patsubst %.cpp,$(BUILD)/obj/%.o,$(call sources,$(1)))

BASE := $(call objects,arch)
CORE := $(filter-out $(BUILD)/obj/runtime/cli/%,$(call objects,libns libcgroup runtime))
TEST_SUPPORT := $(call objects,tests/support)
TOOLS := $(patsubst tests/tools/%.cpp,$(BUILD)/tests/%,$(call sources,tests/tools))

.PHONY: all test-programs clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/sampan

$(BUILD)/sampan: $(call objects,runtime/cli) $(CORE) $(BASE)
	$(CXX) -o $@ $^ $(LINK_FLAGS) $(LIBRARIES)

$(BUILD)/obj/%.o: %.cpp | $(SYSROOT_READY)
	@mkdir -p $(@D)
	$(LAUNCHER) $(CXX) $(LANGUAGE) $(CPPFLAGS) $(WARNINGS) $(FLAGS) -MMD -MP -c -o $@ $<

FLAGS = $(PRODUCT_FLAGS)
$(BUILD)/obj/tests/%.o: FLAGS = $(TEST_FLAGS)
$(BUILD)/obj/tests/tools/%.o $(BUILD)/obj/tests/bench/%.o: FLAGS = -O2

$(SYSROOT)/ready:
	scripts/sysroot $(ARCH)

test-programs: $(BUILD)/sampan $(BUILD)/tests/unit $(BUILD)/tests/integration $(BUILD)/tests/probe $(TOOLS)

$(BUILD)/tests/unit: $(call objects,tests/unit) $(TEST_SUPPORT) $(CORE) $(BASE)
$(BUILD)/tests/integration: $(call objects,tests/integration) $(TEST_SUPPORT) $(BASE)
$(BUILD)/tests/engines: $(call objects,tests/engines) $(TEST_SUPPORT) $(BASE)
$(BUILD)/tests/probe: $(call objects,tests/probe) $(BASE)
$(BUILD)/tests/bench: $(call objects,tests/bench) $(BASE)
$(TOOLS): $(BUILD)/tests/%: $(BUILD)/obj/tests/tools/%.o $(BASE)

$(addprefix $(BUILD)/tests/,unit integration engines probe bench) $(TOOLS):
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

clean:
	rm -rf $(OUT)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
