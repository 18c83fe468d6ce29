# Running the tests. Other build.mk files add to TEST_PROGRAMS what their tests need built.

TEST_PACKAGES += g++ clang check curl jq python3-venv util-linux mount
TOOLS := build/tools
VENV := $(TOOLS)/venv
REQUIREMENTS := $(wildcard tests/requirements.txt tests/*/*/requirements.txt)

# Most tests wait on other processes, so more workers than cores is faster.
PYTEST = INFERMETER_TEST_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -c tests/pytest.ini -n 6
# A sanitizer's report needs only -g1, which compiles faster.
SANITIZED_CFLAGS = -O1 -g1
ASAN = BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='$(SANITIZED_CFLAGS)' CXXFLAGS='$(SANITIZED_CFLAGS)'
TSAN = BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='$(SANITIZED_CFLAGS)'

# The tests in which the daemon's threads meet: the logs' writers, the dumps' writer, the history's threads
# and NVML's reader, through reloads, restarts, open streams and stops. Also those in which the proxy's two threads do.
RACE_TESTS = $(addprefix tests/e2e/,daemon/test_logs.py daemon/test_recorder.py daemon/test_service.py \
	daemon/test_state.py gpu/test_devices.py http/test_events.py http/test_http.py http/test_http_access.py \
	promises/test_fresh.py proxy/test_command.py history/test_disk.py history/test_file.py otlp/test_otlp_settings.py)
RACE_PROGRAMS = $(addprefix $(BUILD)/,infermeterd infermeter tests/driver tests/ring_race tests/troubles.so \
	tests/doubles/libnvidia-ml.so.1)
RACE_REPORTS = $(abspath $(BUILD))/reports

.PHONY: test test-programs test-unit test-e2e test-asan test-tsan test-races sanitized-programs race-programs

# Every case of a test runs under AddressSanitizer, so the other builds take one case of each.
test: deps ## Run every test: unit and end-to-end, then again under the sanitizers
	@$(SUBMAKE) test-programs $(VENV)/ready $(TOOLS)/prometheus-ready
	@$(SUBMAKE) test-unit
	@$(SUBMAKE) test-e2e sanitized-programs PYTEST_FLAGS='--one-case $(PYTEST_FLAGS)'
	@$(SUBMAKE) test-asan
	@$(SUBMAKE) test-tsan PYTEST_FLAGS='--one-case $(PYTEST_FLAGS)'

test-programs: $(HEADERS) $(PROGRAMS) $(EXAMPLES) $(TEST_PROGRAMS)

race-programs: $(RACE_PROGRAMS)

# Built while the plain tests run, with the CPU that their waits leave.
sanitized-programs:
	@nice -n 19 $(MAKE) $(ASAN) test-programs >/dev/null
	@nice -n 19 $(MAKE) $(TSAN) race-programs >/dev/null

test-unit: $(BUILD)/tests/unit_tests ## Run the unit tests
	$<

# Python is compiled first, or each worker and each test's interpreter would do it again. The run reports any error.
test-e2e: test-programs $(VENV)/ready $(TOOLS)/prometheus-ready ## Run the end-to-end tests; PYTEST_FLAGS='-k fork' picks some
	@$(VENV)/bin/python -m compileall -q $(BUILD)/python
	@PYTHONDONTWRITEBYTECODE= $(PYTEST) --collect-only tests >/dev/null || true
	$(PYTEST) tests $(PYTEST_FLAGS)

test-asan: ## Run both kinds under AddressSanitizer and UndefinedBehaviorSanitizer
	@$(SUBMAKE) $(ASAN) test-programs
	@$(SUBMAKE) $(ASAN) test-unit
	@$(SUBMAKE) $(ASAN) test-e2e PYTEST_FLAGS='-m "not unsanitized" $(PYTEST_FLAGS)'

test-tsan: ## Run the ring and the daemon under ThreadSanitizer
	@$(SUBMAKE) $(TSAN) test-races

# Reports go to files, since a daemon that its test kills has no exit status to fail with.
# ThreadSanitizer needs addresses that are not randomised.
test-races: race-programs $(VENV)/ready
	setarch -R $(BUILD)/tests/ring_race
	@rm -rf $(RACE_REPORTS) && mkdir $(RACE_REPORTS)
	TSAN_OPTIONS=log_path=$(RACE_REPORTS)/race setarch -R env $(PYTEST) -m 'not unsanitized' $(RACE_TESTS) $(PYTEST_FLAGS); \
		status=$$?; ! grep -rh '' $(RACE_REPORTS) && exit $$status

$(VENV)/ready: $(REQUIREMENTS)
	@echo "Installing into $(VENV):" $$(sed 's/#.*//' $^)
	@python3 -m venv $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check $(addprefix -r ,$^)
	@touch $@

$(TOOLS)/prometheus-ready:
	@.ci/unpack-prometheus $(TOOLS)
	@touch $@
