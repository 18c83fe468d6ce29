# The manylinux wheel: the Python package, with the programs and their libraries.
#
# It is all built against Debian 12's packages, whatever this machine runs. They need nothing newer than
# glibc 2.34, and still get security updates. A library that a build.mk adds to BUILD_PACKAGES is
# fetched, bundled and credited with no change here.

WHEEL_SUITE = bookworm
WHEEL_PLATFORM = manylinux_2_34_$(shell uname -m)
WHEEL_PACKAGES = $(sort $(filter-out libc6-dev,$(filter lib% %-dev,$(BUILD_PACKAGES))))

WHEEL := $(BUILD)/wheel
WHEEL_VENV := build/tools/wheel-venv
WHEEL_SYSROOT := $(abspath $(WHEEL))/sysroot
WHEEL_MULTIARCH = $(shell $(CC) -print-multiarch)
WHEEL_LIBDIRS = $(addprefix $(WHEEL_SYSROOT)/,usr/lib/$(WHEEL_MULTIARCH) lib/$(WHEEL_MULTIARCH))
# The version is compiled in, and a new one alone would rebuild nothing.
WHEEL_BUILD = $(WHEEL)/programs-$(VERSION)
WHEEL_PROGRAMS = $(PROGRAMS:$(BUILD)/%=$(WHEEL_BUILD)/%)
WHEEL_TRACER = $(WHEEL_BUILD)/libinfermeter-cupti.so
# NVIDIA's own packages have the headers for the kernel tracer, so this machine needs no toolkit. The wheel has none
# of NVIDIA's code: the tracer finds CUPTI when it runs.
WHEEL_CUDA = $(wildcard $(abspath $(WHEEL_VENV))/lib/python*/site-packages/nvidia/cu13)
WHEEL_CXX_PACKAGE = libstdc++-12-dev

# Without -B, gcc would find this machine's C library before the sysroot's.
WHEEL_CC = $(CC) --sysroot=$(WHEEL_SYSROOT) $(addprefix -B,$(WHEEL_LIBDIRS))
WHEEL_CFLAGS = -O2 -fstack-protector-strong -D_FORTIFY_SOURCE=2
WHEEL_LDFLAGS = -s -Wl,-z,relro,-z,now

# Every installer puts a wheel's scripts in PREFIX/bin and its data in PREFIX. Not lib/, which
# `pip install --target` leaves out.
WHEEL_LIBRARIES = libexec/infermeter
# The second path is the layout inside the wheel, where auditwheel looks and uv's symbolic links lead.
WHEEL_RPATH = \$$$$ORIGIN/../$(WHEEL_LIBRARIES):\$$$$ORIGIN/../data/$(WHEEL_LIBRARIES)
# Unlike RUNPATH, RPATH wins over an engine's LD_LIBRARY_PATH, and also serves the libraries' own needs.
WHEEL_PROGRAM_LDFLAGS = $(WHEEL_LDFLAGS) -Wl,--disable-new-dtags,-rpath,$(WHEEL_RPATH) \
	$(addprefix -Xlinker -rpath-link=,$(WHEEL_LIBDIRS))

TYPED_PYTHON += $(wildcard systemd/wheel/*.py)

.PHONY: wheels wheel-sources wheel-packed wheel-programs wheel-tracer wheel-package

wheels: ## Build the wheel that has the Python package, the daemon and the tool, into build/dist
	@.ci/deps gcc pkg-config python3-venv mmdebstrap debian-archive-keyring
	@$(SUBMAKE) wheel-packed
	@mkdir -p $(BUILD)/dist
	@rm -f $(BUILD)/dist/*.whl
	@mv $(WHEEL)/packed/*.whl $(BUILD)/dist
	@du -h $(BUILD)/dist/*.whl

wheel-sources: wheels ## Fetch the source of the libraries in the wheel, into build/dist/sources
	@systemd/wheel/sources.sh $(WHEEL_SYSROOT) $(WHEEL)/packed/*/*.dist-info/licenses/SOURCES.txt $(BUILD)/dist/sources

wheel-packed: wheel-programs wheel-tracer wheel-package
	@rm -rf $(WHEEL)/packed
	@$(WHEEL_VENV)/bin/python systemd/wheel/pack.py $(WHEEL)/package/*.whl $(WHEEL)/packed \
		--platform $(WHEEL_PLATFORM) --programs $(WHEEL_PROGRAMS) --tracer $(WHEEL_TRACER) \
		--library-folder $(WHEEL_LIBRARIES) \
		--sysroot $(WHEEL_SYSROOT) --search $(WHEEL_LIBDIRS) --compiled-against $(WHEEL_PACKAGES) $(WHEEL_CXX_PACKAGE)
	@$(WHEEL_VENV)/bin/python systemd/wheel/audit.py $(WHEEL)/packed/*.whl

wheel-programs: export PKG_CONFIG_PATH =
wheel-programs: export PKG_CONFIG_SYSROOT_DIR = $(WHEEL_SYSROOT)
wheel-programs: export PKG_CONFIG_LIBDIR = $(firstword $(WHEEL_LIBDIRS))/pkgconfig:$(WHEEL_SYSROOT)/usr/share/pkgconfig
wheel-programs: $(WHEEL)/sysroot-ready
	@$(SUBMAKE) BUILD=$(WHEEL_BUILD) CC='$(WHEEL_CC)' CFLAGS='$(WHEEL_CFLAGS)' LDFLAGS='$(WHEEL_PROGRAM_LDFLAGS)' \
		CHART_JS=$(WHEEL)/sysroot/usr/share/javascript/chart.js/chart.min.js $(WHEEL_PROGRAMS)

wheel-tracer: $(WHEEL)/sysroot-ready $(WHEEL_VENV)/ready
	@$(SUBMAKE) BUILD=$(WHEEL_BUILD) CC='$(WHEEL_CC)' CFLAGS='$(WHEEL_CFLAGS) $(WHEEL_LDFLAGS)' \
		CUDA_HOME=$(WHEEL_CUDA) CUPTI_HOME=$(WHEEL_CUDA) TOOLKIT_CUPTI=/usr/local/cuda/lib64/libcupti.so.13 \
		DEMANGLER=$(WHEEL_SYSROOT)/usr/lib/gcc/$(WHEEL_MULTIARCH)/12/libstdc++.a $(WHEEL_TRACER)

# By way of the sdist, so that nothing stale gets in. LDSHARED drops the paths that this machine's Python links with.
wheel-package: $(WHEEL)/sysroot-ready $(WHEEL_VENV)/ready
	@rm -rf $(WHEEL)/package
	@CC='$(WHEEL_CC)' LDSHARED='$(WHEEL_CC) -shared' LDFLAGS='$(WHEEL_LDFLAGS)' \
		CFLAGS='$(WHEEL_CFLAGS) -DNDEBUG -I$(wildcard $(WHEEL_SYSROOT)/usr/include/python3.*)' \
		$(WHEEL_VENV)/bin/python -m build --quiet --no-isolation --outdir $(WHEEL)/package client/python

# Make cannot see that the programs depend on the sysroot's files, so they go with it.
$(WHEEL)/sysroot-ready: systemd/wheel/sysroot.sh systemd/wheel/build.mk $(wildcard daemon/build.mk daemon/*/build.mk)
	@rm -rf $(WHEEL)
	@systemd/wheel/sysroot.sh $(WHEEL_SYSROOT) $(WHEEL_SUITE) base-files libc6-dev libpython3-dev \
		$(WHEEL_CXX_PACKAGE) $(WHEEL_PACKAGES)
	@touch $@

$(WHEEL_VENV)/ready: systemd/wheel/requirements.txt
	@echo "Installing into $(WHEEL_VENV):" $$(cat $<)
	@python3 -m venv $(WHEEL_VENV)
	@$(WHEEL_VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@
