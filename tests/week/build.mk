# A replayed week of history. `make test` only builds its program.
TEST_PROGRAMS += $(BUILD)/tests/week_replay

$(BUILD)/tests/week_replay: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/week/*.c)) $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(DAEMON_LIBS)

.PHONY: test-week
test-week: ## Replay a week into a history of 1 GiB, check what it kept, and time its answers; WEEK_DAYS, WEEK_MIB, WEEK_RATE
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s $(BUILD)/infermeterd $(BUILD)/tests/week_replay $(VENV)/ready
	INFERMETER_TEST_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -c tests/pytest.ini -s $(PYTEST_FLAGS) tests/week/slow_week.py
