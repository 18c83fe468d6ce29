# Speed, beside the real peers.

BENCH_PACKAGES = prometheus-cpp-dev
LINT_PACKAGES += $(BENCH_PACKAGES)
TYPED_PYTHON += $(addprefix tests/bench/,aging.py explanations.py fastest.py history.py languages.py otlp.py pairs.py peer_python.py proxy.py relays.py release.py rig.py run.py stalls.py work.py)
BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,calls engine_load paced_engine peer_render load recorder_cost step_load stream_load)

# The release to measure beside. tests/e2e/compat/build.mk unpacks and builds it.
BENCH_RELEASE = build/releases/0.1.0
RELEASE_BUILD = $(BENCH_RELEASE)/build

# Where OpenTelemetry C++ is installed, if it is. Debian 12 has no package; conda-forge has libopentelemetry-cpp.
OTEL_PREFIX ?=
TIDY_SKIP += tests/bench/otel.cc
OTEL_BUILD = -DWITH_OTEL tests/bench/otel.cc -isystem $(OTEL_PREFIX)/include -L$(OTEL_PREFIX)/lib \
	-Wl,-rpath,$(OTEL_PREFIX)/lib -lopentelemetry_metrics -lopentelemetry_resources -lopentelemetry_common

# Where HdrHistogram_c and Quill are. Debian has neither, so they come from conda-forge if there is a micromamba.
PEERS_PREFIX ?= build/tools/peers
HAS_PEERS = $(or $(wildcard $(PEERS_PREFIX)/include/quill),$(shell command -v micromamba))
TIDY_SKIP += $(if $(wildcard $(PEERS_PREFIX)/include/quill),,tests/bench/fastest.cc)
$(BUILD)/tidy/tests/bench/fastest.cc.ok: TIDY_FLAGS = -isystem $(PEERS_PREFIX)/include

BENCHES_LANGUAGES = $(filter languages,$(or $(BENCH_FLAGS),languages))

.PHONY: bench bench-programs bench-release
bench: ## Measure speed and memory beside the peers and the last release (about 20 minutes); BENCH_FLAGS='calls release:drain' picks parts
	@$(SUBMAKE) deps TEST_PACKAGES='g++ curl git python3-dev python3-venv util-linux $(BENCH_PACKAGES) \
		$(if $(BENCHES_LANGUAGES),rustc cargo golang-go $(RUST_PEER_PACKAGES) $(GO_PEER_PACKAGES))'
	@$(SUBMAKE) -s bench-programs $(if $(filter release% latency% fastest%,$(or $(BENCH_FLAGS),release)),bench-release) \
		$(if $(HAS_PEERS),$(BUILD)/bench/fastest) \
		$(if $(filter proxy,$(or $(BENCH_FLAGS),proxy)),$(BUILD)/bench/nginx) \
		$(if $(BENCHES_LANGUAGES),$(BUILD)/bench/rust_calls $(BUILD)/bench/go_calls) $(VENV)/ready >&2
	@$(VENV)/bin/python tests/bench/run.py $(BUILD) $(RELEASE_BUILD) $(BENCH_FLAGS)
	@$(if $(BENCH_FLAGS),,$(MAKE) -s --no-print-directory bench-python)

bench-programs: $(PROGRAMS) $(EXAMPLES) $(BENCH_PROGRAMS)

RELEASE_PRODUCERS = $(addprefix $(RELEASE_BUILD)/bench/,calls load step_load)
bench-release: $(PYTHON_BUILT) $(RELEASE_PRODUCERS)

# These are the release's own, and building them makes all its headers.
$(BENCH_RELEASE)/bench-ready: $(BENCH_RELEASE)/ready
	@$(SUBMAKE) -C $(@D) BUILD=build \
		$(addprefix build/,examples/simulated_engine bench/recorder_cost python/infermeter/_native.so)
	@cp $(@D)/client/python/infermeter/*.py $(RELEASE_BUILD)/python/infermeter
	@touch $@

# Today's producers are built against those headers.
$(RELEASE_PRODUCERS): $(BENCH_RELEASE)/bench-ready
$(RELEASE_BUILD)/bench/%: private override BUILD = $(RELEASE_BUILD)

# Loops this short run at half speed if they happen to straddle a cache line, so all start on one.
ALIGN_LOOPS = -falign-functions=64 -falign-loops=64

$(BUILD)/bench/calls $(RELEASE_BUILD)/bench/calls: tests/bench/calls.cc tests/bench/calls.h tests/bench/otel.h $(HEADERS)
	$(call SAY,CXX) $(CLIENT_CXX) $(ALIGN_LOOPS) $< -o $@ -lprometheus-cpp-core $(if $(OTEL_PREFIX),$(OTEL_BUILD))

$(PEERS_PREFIX)/include/quill:
	micromamba create --yes --quiet --prefix $(abspath $(PEERS_PREFIX)) --channel conda-forge hdrhistogram-c=0.11.9 quill=7.3.0

# Quill checks much more without NDEBUG.
$(BUILD)/bench/fastest: tests/bench/fastest.cc tests/bench/calls.h $(HEADERS) | $(PEERS_PREFIX)/include/quill
	$(call SAY,CXX) $(CLIENT_CXX) $(ALIGN_LOOPS) -DNDEBUG -isystem $(PEERS_PREFIX)/include $< -o $@ \
		$(abspath $(PEERS_PREFIX))/lib/libhdr_histogram.so -Wl,-rpath,$(abspath $(PEERS_PREFIX))/lib

$(BUILD)/bench/step_load $(RELEASE_BUILD)/bench/step_load: tests/bench/step_load.c $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $< -o $@

$(BUILD)/bench/peer_render: tests/bench/peer_render.cc
	$(call SAY,CXX) $(CLIENT_CXX) $< -o $@ -lprometheus-cpp-core

$(BUILD)/bench/load $(RELEASE_BUILD)/bench/load: tests/bench/load.c $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $< -o $@ -lm

$(BUILD)/bench/engine_load: tests/bench/engine_load.c $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $< -o $@

$(BUILD)/bench/paced_engine: tests/bench/paced_engine.c $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $< -o $@ -lm

$(BUILD)/bench/recorder_cost: $(BUILD)/obj/tests/bench/recorder_cost.o $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(DAEMON_LIBS)

$(BUILD)/bench/stream_load: $(BUILD)/obj/tests/bench/stream_load.o $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(PROXY_LIBS)

$(BUILD)/bench/rust_calls: tests/bench/rust/Cargo.toml tests/bench/rust/src/main.rs $(RUST_SOURCES)
	$(call SAY,RUST) $(CARGO) build --manifest-path $< $(CARGO_FLAGS) && cp $(CARGO_TARGET)/release/$(@F) $@

$(BUILD)/bench/go_calls: tests/bench/go/calls.go $(GO_SOURCES) | build/gopath/src/infermeter
	$(call SAY,GO) $(GO_WITH_PEERS) build -tags peers -o $@ $<

$(BUILD)/bench/nginx:
	@mkdir -p $(@D)
	@tests/bench/unpack-nginx.sh $@

PYTHON_BENCH = INFERMETER_TEST_BUILD=$(BUILD) PYTHONPATH=$(BUILD)/python:tests:tests/e2e/engines/programs

.PHONY: bench-python bench-engine

# The engines' environment, once `make test-engines` has made it, adds vLLM's rows.
bench-python: $(BUILD)/infermeterd $(PYTHON_BUILT) build/tools/venv/ready ## Time the Python package beside prometheus_client
	@$(PYTHON_BENCH) $(if $(wildcard $(ENGINES)/ready),$(ENGINES),$(VENV))/bin/python tests/bench/python_client.py
	@$(if $(wildcard $(ENGINES)/ready),$(PYTHON_BENCH) $(ENGINES)/bin/python tests/bench/vllm_hooks.py)

ENGINE_SECONDS ?= 300

bench-engine: $(PROGRAMS) ## Time transformers serve under `infermeter run`, on and off in turns (a large download)
	@$(SUBMAKE) -s engines-with-package
	@INFERMETER_TEST_BUILD=$(BUILD) PYTHONPATH=tests $(ENGINES)/bin/python tests/bench/real_engine.py \
		$(ENGINE_SECONDS) $(abspath $(ENGINES))/model
