# Tests of the wheel. They build it and two small systems to install it on, so they have a target of their own.

WHEEL_ROOTS ?= $(BUILD)/roots
INSTALLERS_VENV := build/tools/installers-venv

.PHONY: test-wheels wheel-roots

test-wheels: ## Install the wheel with each installer and CPython, and as root also on fresh systems
	@$(SUBMAKE) wheels
	@.ci/deps openssl util-linux mount
	@$(SUBMAKE) $(VENV)/ready $(INSTALLERS_VENV)/ready $(if $(filter 0,$(shell id -u)),wheel-roots)
	INFERMETER_TEST_BUILD=$(BUILD) INFERMETER_TEST_ROOTS=$(WHEEL_ROOTS) \
		$(VENV)/bin/python -m pytest -c tests/pytest.ini -n $(JOBS) tests/e2e/wheel/slow_*.py $(PYTEST_FLAGS)

wheel-roots: ## As root: make systems that have only Python in WHEEL_ROOTS, for tests/e2e/wheel/in-root.sh
	@.ci/deps mmdebstrap debian-archive-keyring
	@tests/e2e/wheel/make-roots.sh $(WHEEL_ROOTS)

$(INSTALLERS_VENV)/ready: tests/e2e/wheel/installers.txt
	@echo "Installing into $(INSTALLERS_VENV):" $$(cat $<)
	@python3 -m venv $(INSTALLERS_VENV)
	@$(INSTALLERS_VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@
