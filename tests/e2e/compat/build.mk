# A release's files are kept as they were, whatever the formatter and the linter later think.
FROZEN += $(wildcard tests/e2e/compat/[0-9]*/*)

.PHONY: keep-release
keep-release: ## Keep this version's header, segment, state file, snapshot and history, for later ones to be tested on
	@$(SUBMAKE) -s deps
	@$(SUBMAKE) -s all $(VENV)/ready $(BUILD)/tests/driver $(BUILD)/tests/troubles.so
	PYTHONPATH=tests $(VENV)/bin/python tests/e2e/compat/releases.py $(VERSION)
	PYTHONPATH=tests $(VENV)/bin/python tests/e2e/compat/histories.py

# The sources of release 0.1.0 and its programs, built with its own defaults. A checkout that lacks
# the commit gets none, and the tests that need them skip.
RELEASE_COMMIT = ca83e61
RELEASE_TREE = build/releases/0.1.0
TEST_PACKAGES += git
TEST_PROGRAMS += $(if $(shell git rev-parse --quiet --verify '$(RELEASE_COMMIT)^{commit}' 2>/dev/null),$(RELEASE_TREE)/ready)

$(RELEASE_TREE)/ready:
	$(call SAY,MAKE) git archive --output=$(@D)/sources.tar $(RELEASE_COMMIT)
	@tar -xf $(@D)/sources.tar -C $(@D) && rm $(@D)/sources.tar
	@env -i PATH="$$PATH" make -s -j$(JOBS) -C $(@D) build/infermeterd build/infermeter build/include/infermeter.h >/dev/null
	@touch $@
