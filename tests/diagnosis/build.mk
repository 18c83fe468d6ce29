# How often the daemon names the right cause. `make test` has a short run of it, with the other Python tests.
TEST_PROGRAMS += $(BUILD)/tests/diagnosis_replay

# The simulated engine's loop, scheduler and model. The files of replay/ stand in for the rest of it.
REPLAY_ENGINE = client/examples/simulated_engine
REPLAY_SOURCES = $(addprefix $(REPLAY_ENGINE)/,engine.c metrics.c model.c scheduler.c) $(wildcard tests/diagnosis/replay/*.c)
REPLAY_WRAPS = -Wl,--wrap=clock_gettime,--wrap=syscall,--wrap=scheduler_plan,--wrap=scheduler_end

$(BUILD)/tests/diagnosis_replay: $(REPLAY_SOURCES) $(wildcard $(REPLAY_ENGINE)/*.h tests/diagnosis/replay/*.h) $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) -I$(REPLAY_ENGINE) $(REPLAY_SOURCES) $(REPLAY_WRAPS) -o $@ -lm

$(BUILD)/tidy/tests/diagnosis/%: TIDY_FLAGS = -I$(REPLAY_ENGINE)

.PHONY: diagnosis
diagnosis: ## Seed faults in the simulated engine, and score the daemon's explanations; SEED=N, MISSES=1 lists the wrong ones
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s $(BUILD)/infermeterd $(BUILD)/tests/diagnosis_replay $(VENV)/ready
	@INFERMETER_TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python -m diagnosis.run \
		$(if $(SEED),--seed $(SEED)) $(if $(MISSES),--misses) $(DIAGNOSIS_FLAGS)
