# Tests of what an operator gets. Those that build everything again have a target of their own.

TEST_PACKAGES += systemd cmake mandoc
TEST_PROGRAMS += $(BUILD)/tests/cgroup_shim.so

# Without the sanitizers, since it is loaded into systemd.
$(BUILD)/tests/cgroup_shim.so: tests/e2e/package/cgroup_shim.c
	$(call SAY,CC) $(CC) -D_GNU_SOURCE $(C_WARNINGS) -shared -fPIC $< -o $@

.PHONY: test-package
test-package: ## As root: install the .deb, and a clone of this repository, on throwaway copies of this machine
	@$(SUBMAKE) deb
	@$(SUBMAKE) deps TEST_PACKAGES='$(TEST_PACKAGES) git lintian zsh fish'
	@$(SUBMAKE) all test-programs $(VENV)/ready
	INFERMETER_TEST_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -c tests/pytest.ini tests/e2e/package/slow_*.py $(PYTEST_FLAGS)
