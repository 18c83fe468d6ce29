# The fault test. `make test` has a short run of it, with the other Python tests.
FAULT_HOSTS := $(BUILD)/tests/fault_host $(BUILD)/tests/go_fault_host
TEST_PROGRAMS += $(FAULT_HOSTS) $(BUILD)/tests/numbered_engine $(BUILD)/tests/heap_gauge.so
FAULT_PYTEST = INFERMETER_TEST_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -c tests/pytest.ini -s $(PYTEST_FLAGS)

$(BUILD)/tests/fault_host: tests/fault/host.c tests/harness/programs/require.h $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) -D_GNU_SOURCE $< -o $@ -lrt

$(BUILD)/tests/go_fault_host: $(wildcard tests/fault/gohost/*.go) $(GO_SOURCES)
	$(call SAY,GO) $(GO_BUILD)

$(BUILD)/tests/numbered_engine: tests/fault/numbered_engine.c tests/harness/programs/require.h $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) -D_GNU_SOURCE $< -o $@

$(BUILD)/tests/heap_gauge.so: tests/fault/heap_gauge.c tests/harness/programs/require.h
	$(call SAY,CC) $(CC) -std=gnu11 $(C_WARNINGS) -O1 -shared -fPIC -pthread $< -o $@

.PHONY: fault-programs soak test-mutants test-kills
fault-programs: $(BUILD)/infermeterd $(FAULT_HOSTS)

soak: ## Run the fault test for 10 minutes, or SOAK_SECONDS, and watch memory and descriptors
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s fault-programs $(BUILD)/tests/heap_gauge.so $(VENV)/ready
	$(FAULT_PYTEST) tests/fault/slow_soak.py

test-mutants: ## Break the client and the daemon a line at a time, and see the fault test catch each
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s $(VENV)/ready
	$(FAULT_PYTEST) tests/fault/slow_mutants.py

test-kills: ## Kill a daemon that keeps a history 200 times, or KILLS, and audit what it stored
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s $(BUILD)/infermeterd $(BUILD)/tests/numbered_engine $(VENV)/ready
	$(FAULT_PYTEST) tests/fault/slow_history_kills.py
