# Real readers of what the daemon serves. They are downloads, so this is no part of `make test`. Other build.mk
# files add their readers as prerequisites of test-readers.

# Debian's suites that have Prometheus 2.42, 2.53 and 3. check_prometheus.py names them too.
PROMETHEUS_READERS = $(foreach suite,bookworm trixie sid,build/tools/prometheus-$(suite)/prometheus)

.PHONY: test-readers test-readers-prometheus

test-readers: test-readers-prometheus ## Have real programs read what the daemon serves

test-readers-prometheus:
	@$(SUBMAKE) deps TEST_PACKAGES=python3-venv
	@$(SUBMAKE) $(BUILD)/infermeterd $(BUILD)/tests/driver $(VENV)/ready $(PROMETHEUS_READERS)
	$(PYTEST) tests/e2e/readers/check_prometheus.py $(PYTEST_FLAGS)

build/tools/prometheus-%/prometheus:
	@tests/e2e/readers/unpack-program.sh prometheus $* $(@D)
