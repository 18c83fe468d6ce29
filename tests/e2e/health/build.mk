.PHONY: test-stragglers
test-stragglers: ## Look for a slow rank in 200 seeded runs of four real processes (about 2 minutes, on a quiet machine)
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s all $(BUILD)/tests/ranks $(VENV)/ready
	$(VENV)/bin/python -m pytest -c tests/pytest.ini -s tests/e2e/health/slow_stragglers.py
