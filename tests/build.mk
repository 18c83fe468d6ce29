# Running the tests. Other build.mk files add to TEST_PROGRAMS what their tests need built.

TEST_PACKAGES += g++ clang check curl jq python3-venv util-linux mount
TOOLS := build/tools
VENV := $(TOOLS)/venv
REQUIREMENTS := $(wildcard tests/requirements.txt tests/*/*/requirements.txt)

# Most tests wait on other processes, so more workers than cores is faster.
PYTEST = INFERMETER_TEST_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -c tests/pytest.ini tests -n 6 $(PYTEST_FLAGS)
ASAN = BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g' CXXFLAGS='-O1 -g'
TSAN = BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='-O1 -g'

.PHONY: test test-programs test-unit test-e2e test-asan test-tsan

test: deps ## Run every test: unit and end-to-end, then again under the sanitizers
	@$(SUBMAKE) test-programs $(VENV)/ready $(TOOLS)/prometheus-ready
	@$(SUBMAKE) test-unit
	@$(SUBMAKE) test-e2e
	@$(SUBMAKE) test-asan
	@$(SUBMAKE) test-tsan

test-programs: $(HEADERS) $(PROGRAMS) $(EXAMPLES) $(TEST_PROGRAMS)

test-unit: $(BUILD)/tests/unit_tests ## Run the unit tests
	$<

test-e2e: test-programs $(VENV)/ready $(TOOLS)/prometheus-ready ## Run the end-to-end tests; PYTEST_FLAGS='-k fork' picks some
	$(PYTEST)

test-asan: ## Run both kinds under AddressSanitizer and UndefinedBehaviorSanitizer
	@$(SUBMAKE) $(ASAN) test-programs
	@$(SUBMAKE) $(ASAN) test-unit
	@$(SUBMAKE) $(ASAN) test-e2e PYTEST_FLAGS='-m "not unsanitized" $(PYTEST_FLAGS)'

test-tsan: ## Run the ring under ThreadSanitizer
	@$(SUBMAKE) $(TSAN) $(BUILD)/tsan/tests/ring_race
	setarch -R $(BUILD)/tsan/tests/ring_race

$(VENV)/ready: $(REQUIREMENTS)
	@echo "Installing into $(VENV):" $$(sed 's/#.*//' $^)
	@python3 -m venv $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check $(addprefix -r ,$^)
	@touch $@

$(TOOLS)/prometheus-ready:
	@.ci/unpack-prometheus $(TOOLS)
	@touch $@
