# The tests again, built for aarch64 and run under qemu-user. It needs Debian, and is not part of CI.

AARCH64 := $(BUILD)/aarch64
AARCH64_SYSROOT = $(abspath $(AARCH64))/sysroot
AARCH64_PACKAGES = $(sort $(filter %-dev,$(BUILD_PACKAGES)) check libstdc++6)
AARCH64_FLAGS = --sysroot=$(AARCH64_SYSROOT) -B$(AARCH64_SYSROOT)/usr/lib/aarch64-linux-gnu
AARCH64_BUILD = BUILD=$(AARCH64)/cross AR=aarch64-linux-gnu-ar GOARCH=arm64 \
	CC='aarch64-linux-gnu-gcc $(AARCH64_FLAGS)' CXX='aarch64-linux-gnu-g++ $(AARCH64_FLAGS)'
# Not the manual pages, which are made by running a program, nor what needs this machine's Python or CUDA.
AARCH64_PROGRAMS = $(HEADERS) $(PROGRAMS) $(EXAMPLES) $(filter $(BUILD)/tests/%,$(TEST_PROGRAMS))
AARCH64_TESTS ?= $(addprefix tests/e2e/,client daemon docs http promises gpu/test_devices.py \
	languages/test_go.py languages/test_as_in_c.py languages/test_same_scrape.py)

.PHONY: test-aarch64 aarch64-programs

test-aarch64: ## Cross-build for aarch64, and run the tests under qemu-user
	@$(SUBMAKE) deps TEST_PACKAGES='$(TEST_PACKAGES) gcc-aarch64-linux-gnu g++-aarch64-linux-gnu'
	@$(SUBMAKE) -s $(VENV)/ready $(TOOLS)/prometheus-ready
	@$(SUBMAKE) aarch64-programs CUPTI_HOME=
	tests/harness/aarch64/wrap.sh $(AARCH64)/qemu $(AARCH64_SYSROOT) $(AARCH64)/cross $(AARCH64)/emulated
	CK_TIMEOUT_MULTIPLIER=20 $(AARCH64)/emulated/tests/unit_tests
	INFERMETER_TEST_BUILD=$(AARCH64)/emulated $(VENV)/bin/python -m pytest -c tests/pytest.ini -n $(JOBS) \
		$(AARCH64_TESTS) -p harness.aarch64.emulation $(PYTEST_FLAGS)

aarch64-programs: export PKG_CONFIG_SYSROOT_DIR = $(AARCH64_SYSROOT)
aarch64-programs: export PKG_CONFIG_LIBDIR = \
	$(AARCH64_SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(AARCH64_SYSROOT)/usr/share/pkgconfig
aarch64-programs: $(AARCH64)/packages
	@$(SUBMAKE) $(AARCH64_BUILD) $(AARCH64_PROGRAMS:$(BUILD)/%=$(AARCH64)/cross/%)

$(AARCH64)/packages: tests/harness/aarch64/unpack.sh $(wildcard daemon/build.mk daemon/*/build.mk)
	@tests/harness/aarch64/unpack.sh $(AARCH64) $(AARCH64_PACKAGES)
	@echo $(AARCH64_PACKAGES) > $@
