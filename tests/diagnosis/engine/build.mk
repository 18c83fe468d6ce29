# The daemon's explanations of real faults in a real engine. It needs the environment of `make test-engines`, so it
# is no part of `make test`.

.PHONY: diagnosis-engine
diagnosis-engine: ## Inject faults in a real `transformers serve`, and score the daemon's explanations; SEED=N, REPEATS=N
	@$(SUBMAKE) -s deps TEST_PACKAGES='python3-dev python3-venv util-linux'
	@$(SUBMAKE) -s $(PROGRAMS) $(VENV)/ready $(ENGINES)/ready $(ENGINES)/model/model.safetensors
	@$(ENGINES)/bin/pip install --quiet --disable-pip-version-check --force-reinstall ./client/python
	@INFERMETER_TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python -m diagnosis.engine.run $(ENGINES) \
		$(if $(SEED),--seed $(SEED)) $(if $(REPEATS),--repeats $(REPEATS)) $(DIAGNOSIS_FLAGS)
