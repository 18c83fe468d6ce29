# The Python package against the real vLLM, SGLang and Ray Serve. They take about 8 GB, so this is no
# part of `make test`. ENGINES names their virtual environment.

ENGINES ?= build/engines

.PHONY: test-engines

test-engines: ## Test the plugins against real vLLM, SGLang and Ray Serve (a large download)
	@$(SUBMAKE) deps TEST_PACKAGES='python3-dev python3-venv iproute2 util-linux'
	@$(SUBMAKE) $(BUILD)/infermeterd $(VENV)/ready $(ENGINES)/ready
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --force-reinstall ./client/python
	INFERMETER_TEST_ENGINES=$(abspath $(ENGINES)) INFERMETER_TEST_BUILD=$(BUILD) \
	    $(VENV)/bin/python -m pytest -c tests/pytest.ini tests/e2e/engines --timeout 900 $(PYTEST_FLAGS)

$(ENGINES)/ready: tests/e2e/engines/releases.txt tests/e2e/engines/dependencies.txt
	python3 -m venv $(ENGINES)
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --no-warn-conflicts -r tests/e2e/engines/dependencies.txt
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --no-deps -r tests/e2e/engines/releases.txt
	@touch $@
