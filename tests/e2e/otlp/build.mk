TEST_PACKAGES += iproute2

# Real OTLP receivers. They are downloads, so they are no part of `make test`.
OTEL_TUI := build/tools/otel-tui/bin/otel-tui
ROTEL := build/tools/rotel/rotel/rotel-agent

.PHONY: test-readers-otlp

test-readers: test-readers-otlp

test-readers-otlp:
	@$(SUBMAKE) deps TEST_PACKAGES='python3-venv tmux'
	@$(SUBMAKE) $(PROGRAMS) $(EXAMPLES) $(BUILD)/tests/driver $(VENV)/ready $(OTEL_TUI) $(ROTEL) \
	    build/tools/victoria-metrics-trixie/victoria-metrics
	$(PYTEST) tests/e2e/otlp/check_receivers.py $(PYTEST_FLAGS)

# It holds the OpenTelemetry Collector's own receiver. Without micromamba, its test is skipped.
$(OTEL_TUI):
	@! command -v micromamba >/dev/null || \
	    micromamba create --quiet --yes --prefix $(abspath $(@D)/..) --override-channels --channel conda-forge otel-tui=0.7.1

$(ROTEL): | build/tools/venv/ready
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --target $(abspath $(@D)/..) rotel==0.0.1a15
	@chmod +x $@

build/tools/victoria-metrics-%/victoria-metrics:
	@tests/e2e/readers/unpack-program.sh victoria-metrics $* $(@D)
