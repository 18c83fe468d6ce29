# The proxy against the real llama-server and Ollama. It installs neither, and downloads a model, so it is no
# part of `make test`. SERVERS names the folder for the model and for the clients' virtual environment.

SERVERS ?= build/servers
LLAMA_SERVER ?= llama-server
OLLAMA ?= ollama
FETCH_MODEL = HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 \
    $(SERVERS)/bin/hf download --quiet --local-dir $(SERVERS)/model HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: test-proxy

test-proxy: ## Test the proxy against real llama-server and Ollama: [LLAMA_SERVER=PROGRAM] [OLLAMA=PROGRAM]
	@$(SUBMAKE) deps TEST_PACKAGES=python3-venv
	@$(SUBMAKE) $(PROGRAMS) $(SERVERS)/ready $(SERVERS)/model/model.safetensors
	INFERMETER_TEST_SERVERS=$(abspath $(SERVERS)) INFERMETER_TEST_BUILD=$(BUILD) \
	    INFERMETER_TEST_LLAMA_SERVER='$(LLAMA_SERVER)' INFERMETER_TEST_OLLAMA='$(OLLAMA)' \
	    $(SERVERS)/bin/python -m pytest -c tests/pytest.ini tests/e2e/servers/check_*.py --timeout 600 $(PYTEST_FLAGS)

$(SERVERS)/ready: tests/e2e/servers/clients.txt tests/requirements.txt
	python3 -m venv $(SERVERS)
	$(SERVERS)/bin/pip install --quiet --disable-pip-version-check -r $< -c tests/requirements.txt \
	    prometheus_client pytest pytest-timeout pytest-xdist
	@touch $@

# The weights come last, so that a download which was cut short is made again.
$(SERVERS)/model/model.safetensors: | $(SERVERS)/ready
	$(FETCH_MODEL) config.json generation_config.json special_tokens_map.json tokenizer.json tokenizer_config.json
	$(FETCH_MODEL) model.safetensors
