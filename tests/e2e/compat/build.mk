# A release's files are kept as they were, whatever the formatter and the linter later think.
FROZEN += $(wildcard tests/e2e/compat/[0-9]*/*)

.PHONY: keep-release
keep-release: ## Keep this version's header, segment, state file and snapshot, for later ones to be tested on
	@$(SUBMAKE) -s all $(VENV)/ready
	PYTHONPATH=tests $(VENV)/bin/python tests/e2e/compat/releases.py $(VERSION)
