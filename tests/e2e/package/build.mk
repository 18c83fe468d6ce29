# Tests of what an operator gets. Those that build everything again have a target of their own.

TEST_PACKAGES += systemd cmake mandoc
TEST_PROGRAMS += $(BUILD)/tests/cgroup_shim.so

# Without the sanitizers, since it is loaded into systemd.
$(BUILD)/tests/cgroup_shim.so: tests/e2e/package/cgroup_shim.c
	$(call SAY,CC) $(CC) -D_GNU_SOURCE $(C_WARNINGS) -shared -fPIC $< -o $@

DEBIAN_13_ROOT ?= build/tools/debian-13
IN_DEBIAN_13 = tests/e2e/package/debian-13.sh $(DEBIAN_13_ROOT)

.PHONY: test-package test-debian-13

test-debian-13: ## As root: make demo, deb and test on Debian 13, with what is committed
	@.ci/deps git mmdebstrap debian-archive-keyring util-linux mount
	$(IN_DEBIAN_13) make demo DEMO_SECONDS=5
	$(IN_DEBIAN_13) sh -ec 'make deb; .ci/deps lintian; lintian --fail-on error,warning build/deb/*.changes'
	$(IN_DEBIAN_13) make test

test-package: ## As root: install the .deb, and a clone of this repository, on throwaway copies of this machine
	@$(SUBMAKE) deb
	@$(SUBMAKE) deps TEST_PACKAGES='$(TEST_PACKAGES) git lintian zsh fish'
	@$(SUBMAKE) all test-programs $(VENV)/ready
	INFERMETER_TEST_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -c tests/pytest.ini tests/e2e/package/slow_*.py $(PYTEST_FLAGS)
