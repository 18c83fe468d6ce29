# Runs of the llama.cpp example. They need llama.cpp and a model, so `make test` leaves them out.

LLAMA_SECONDS ?= 75
LLAMA_RUN = INFERMETER_TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python

.PHONY: test-llama bench-llama llama-model

$(BUILD)/tests/step_pairs: tests/bench/step_pairs.c $(LLAMA_ENGINE) | llama-installed
	$(call SAY,CC) $(LLAMA_LINK)

llama-model:
	@$(if $(wildcard $(MODEL)),,$(error Set MODEL to a GGUF file: see docs/llama.md))

test-llama: llama-model llama $(BUILD)/infermeterd ## Check the llama.cpp example against the daemon: MODEL=FILE.gguf [DRAFT=FILE.gguf]
	@$(SUBMAKE) -s deps TEST_PACKAGES=python3-venv
	@$(SUBMAKE) -s $(VENV)/ready $(TOOLS)/prometheus-ready
	MODEL='$(MODEL)' DRAFT='$(DRAFT)' $(LLAMA_RUN) -m pytest -c tests/pytest.ini tests/e2e/llama/check_llama.py $(PYTEST_FLAGS)

bench-llama: llama-model $(BUILD)/tests/step_pairs $(BUILD)/infermeterd ## Time the llama.cpp example against level off: MODEL=FILE.gguf
	@$(SUBMAKE) -s deps TEST_PACKAGES=python3-venv
	@$(SUBMAKE) -s $(VENV)/ready
	@$(LLAMA_RUN) tests/bench/llama.py $(LLAMA_SECONDS) '$(MODEL)' $(if $(DRAFT),'$(DRAFT)')
