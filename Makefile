# infermeter. `make help` lists the targets. Each folder keeps its own rules in a build.mk.

BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
JOBS ?= $(shell nproc)
# Where cargo and go are looked for first.
TOOLCHAIN_PATH ?= /usr/bin

VERSION := $(shell sed -n 's/^.define INFERMETER_VERSION "\(.*\)"/\1/p' client/infermeter.h)
WARNINGS = -Wall -Wextra -Wpedantic -Wshadow -Wundef $(WERROR)
C_WARNINGS = $(WARNINGS) -Wstrict-prototypes -Wmissing-prototypes
SANITIZE_FLAGS = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
SUBMAKE = +$(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

# Debian's names for what `make deps` installs. Each build.mk adds its own.
BUILD_PACKAGES = gcc libc6-dev pkg-config

# Prints a short line in place of each command, unless V=1.
SAY = $(if $(V),,@printf '  %-4s %s\n' $(1) $@ &&) mkdir -p $(@D) &&

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all deps demo clean help

include client/build.mk daemon/build.mk
include $(wildcard client/*/build.mk client/examples/*/build.mk tests/*/build.mk tests/*/*/build.mk systemd/build.mk)
include tests/build.mk .ci/lint.mk

all: $(HEADERS) $(CLIENT_LIBRARIES) $(PROGRAMS) $(EXAMPLES) ## Build the daemon, the tool, the headers, the library and the examples

deps: ## Install what building and testing need (Debian and Ubuntu), or name it
	@.ci/deps $(BUILD_PACKAGES) $(TEST_PACKAGES)

demo: ## Run the daemon and a simulated engine until Ctrl-C, or for DEMO_SECONDS
	@$(SUBMAKE) deps TEST_PACKAGES='curl jq'
	@$(SUBMAKE) -s $(PROGRAMS) $(BUILD)/examples/simulated_engine
	@client/examples/demo.sh $(BUILD) $(DEMO_SECONDS)

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | expand -t 16

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
