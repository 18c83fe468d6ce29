# Speed, beside the real peers.

BENCH_PACKAGES = prometheus-cpp-dev
LINT_PACKAGES += $(BENCH_PACKAGES)
TYPED_PYTHON += $(addprefix tests/bench/,peer_python.py rig.py run.py)
BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,calls peer_render load recorder_cost)

# Where OpenTelemetry C++ is installed, if it is. Debian 12 has no package; conda-forge has libopentelemetry-cpp.
OTEL_PREFIX ?=
TIDY_SKIP += tests/bench/otel.cc
OTEL_BUILD = -DWITH_OTEL tests/bench/otel.cc -isystem $(OTEL_PREFIX)/include -L$(OTEL_PREFIX)/lib \
	-Wl,-rpath,$(OTEL_PREFIX)/lib -lopentelemetry_metrics -lopentelemetry_resources -lopentelemetry_common

.PHONY: bench bench-programs
bench: ## Measure speed and memory beside the peers (about 4 minutes); BENCH_FLAGS='calls scrapes' picks parts
	@$(SUBMAKE) deps TEST_PACKAGES='g++ curl python3-venv $(BENCH_PACKAGES)'
	@$(SUBMAKE) -s bench-programs $(VENV)/ready >&2
	@$(VENV)/bin/python tests/bench/run.py $(BUILD) $(BENCH_FLAGS)
	@$(if $(BENCH_FLAGS),,$(MAKE) -s --no-print-directory bench-python)

bench-programs: $(PROGRAMS) $(EXAMPLES) $(BENCH_PROGRAMS)

# Loops this short run at half speed if they happen to straddle a cache line, so all start on one.
$(BUILD)/bench/calls: CXXFLAGS += -falign-functions=64 -falign-loops=64
$(BUILD)/bench/calls: tests/bench/calls.cc tests/bench/otel.h $(HEADERS)
	$(call SAY,CXX) $(CLIENT_CXX) $< -o $@ -lprometheus-cpp-core $(if $(OTEL_PREFIX),$(OTEL_BUILD))

$(BUILD)/bench/peer_render: tests/bench/peer_render.cc
	$(call SAY,CXX) $(CLIENT_CXX) $< -o $@ -lprometheus-cpp-core

$(BUILD)/bench/load: tests/bench/load.c $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $< -o $@ -lm

$(BUILD)/bench/recorder_cost: $(BUILD)/obj/tests/bench/recorder_cost.o $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(DAEMON_LIBS)

.PHONY: bench-python

# The engines' environment, once `make test-engines` has made it, adds vLLM's rows.
bench-python: $(BUILD)/infermeterd $(PYTHON_BUILT) build/tools/venv/ready ## Time the Python package beside prometheus_client
	@INFERMETER_TEST_BUILD=$(BUILD) PYTHONPATH=$(BUILD)/python:tests:tests/e2e/engines/programs \
	    $(if $(wildcard $(ENGINES)/ready),$(ENGINES),$(VENV))/bin/python tests/bench/python_client.py
