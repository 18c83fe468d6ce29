# The Python package against the real vLLM, SGLang, transformers and Ray Serve. They take about 9 GB, so
# this is no part of `make test`. ENGINES names their virtual environment.

ENGINES ?= build/engines
DOWNLOAD_MODEL = HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 \
    $(ENGINES)/bin/hf download --quiet --local-dir $(ENGINES)/model HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: test-engines engines-with-package

test-engines: ## Test the plugins against real vLLM, SGLang, transformers and Ray Serve (a large download)
	@$(SUBMAKE) engines-with-package
	@$(SUBMAKE) $(BUILD)/infermeterd $(DOUBLES)/libnvidia-ml.so.1 $(if $(CUPTI_HOME),$(CUDA_DOUBLES)) \
	    $(VENV)/ready $(ENGINES)/older/ready $(ENGINES)/newer/ready
	INFERMETER_TEST_ENGINES=$(abspath $(ENGINES)) INFERMETER_TEST_BUILD=$(BUILD) \
	    $(VENV)/bin/python -m pytest -c tests/pytest.ini tests/e2e/engines --timeout 900 $(PYTEST_FLAGS)

engines-with-package:
	@$(SUBMAKE) deps TEST_PACKAGES='python3-dev python3-venv iproute2 util-linux'
	@$(SUBMAKE) $(ENGINES)/ready $(ENGINES)/model/model.safetensors
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --force-reinstall ./client/python

# Tests put this folder first on the path, to run a second release over the same dependencies.
$(ENGINES)/older/ready: | $(ENGINES)/ready
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(@D) vllm==0.24.0
	@touch $@

# The same for the transformers that runs each model in a subprocess, with the packages that only it needs.
$(ENGINES)/newer/ready: | $(ENGINES)/ready
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(@D) \
	    transformers==5.27.1 kernels==0.19.3 tomlkit==0.15.3
	@touch $@

$(ENGINES)/ready: tests/e2e/engines/releases.txt tests/e2e/engines/dependencies.txt
	python3 -m venv $(ENGINES)
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --no-warn-conflicts -r tests/e2e/engines/dependencies.txt
	$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --no-deps -r tests/e2e/engines/releases.txt
	@touch $@

# The tests have no network. The weights come last, so that a download which was cut short is made again.
$(ENGINES)/model/model.safetensors: | $(ENGINES)/ready
	$(DOWNLOAD_MODEL) config.json generation_config.json special_tokens_map.json tokenizer.json tokenizer_config.json
	$(DOWNLOAD_MODEL) model.safetensors
