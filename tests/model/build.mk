# The protocols under a model checker. `make test` runs these too, with the other Python tests.
TEST_PACKAGES += spin

.PHONY: model-check
model-check: ## Check the shared-memory protocols with spin, and show that each fault is found
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s $(VENV)/ready
	$(VENV)/bin/python -m pytest -c tests/pytest.ini tests/model -s
