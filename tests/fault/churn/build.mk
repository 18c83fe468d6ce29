# The churn soak. `make test` has a short run of it, with the other Python tests.
TEST_PROGRAMS += $(BUILD)/tests/churn_visitors

$(BUILD)/tests/churn_visitors: tests/fault/churn/visitors.c tests/harness/programs/require.h $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) -D_GNU_SOURCE $< -o $@

.PHONY: churn-programs soak-churn
churn-programs: $(BUILD)/infermeterd $(BUILD)/tests/driver $(BUILD)/tests/churn_visitors

soak-churn: ## Let 100,000 producers come and go beside one that stays, and see that the daemon levels off
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s churn-programs $(VENV)/ready
	$(FAULT_PYTEST) tests/fault/churn/slow_churn.py
