# Formatting, static analysis, types, the structure, and a build with -Werror under both compilers.

LINT_PACKAGES += clang-format clang-tidy shellcheck
TYPED_PYTHON += .ci/structure.py
SOURCE_FOLDERS = shm_protocol client daemon tests systemd docs
sources = $(filter-out $(FROZEN),$(shell find $(wildcard $(SOURCE_FOLDERS)) -name build -prune -o -type f \( $(1) \) -print))
FORMATTED = $(call sources,-name '*.[ch]' -o -name '*.cc' -o -name '*.cu')
SCRIPTS = .ci/run .ci/deps .ci/unpack-prometheus $(call sources,-name '*.sh')

# A build.mk adds to TIDY_SKIP what cannot be compiled on this machine, and sets TIDY_FLAGS for its stamps.
TIDIED = $(filter-out $(TIDY_SKIP),$(call sources,-name '*.c' -o -name '*.cc'))

.PHONY: lint format lint-format lint-tidy lint-python lint-werror

lint: ## Check formatting, static analysis and types
	@$(SUBMAKE) deps TEST_PACKAGES='$(TEST_PACKAGES) $(LINT_PACKAGES)'
	@$(SUBMAKE) lint-format lint-python lint-rust lint-go lint-tidy lint-werror
	@$(SUBMAKE) lint-structure

format: $(VENV)/ready format-rust format-go ## Format the C, Python, Rust and Go sources in place
	@clang-format -i $(FORMATTED)
	@$(VENV)/bin/ruff format --quiet .

lint-format:
	@clang-format --dry-run --Werror $(FORMATTED)
	shellcheck $(SCRIPTS)

lint-python: $(VENV)/ready
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/ruff check --quiet .
	$(if $(TYPED_PYTHON),$(VENV)/bin/mypy --strict --cache-dir $(BUILD)/mypy $(TYPED_PYTHON))

lint-tidy: $(TIDIED:%=$(BUILD)/tidy/%.ok)

$(BUILD)/tidy/%.c.ok: %.c .clang-tidy $(HEADERS) $(wildcard daemon/*.h daemon/*/*.h)
	$(call SAY,TIDY) clang-tidy --quiet $< -- $(DAEMON_FLAGS) -I$(BUILD)/include $(C_WARNINGS) $(TIDY_FLAGS) 2>/dev/null && touch $@

$(BUILD)/tidy/%.cc.ok: %.cc .clang-tidy $(HEADERS)
	$(call SAY,TIDY) clang-tidy --quiet $< -- -std=c++17 -I$(BUILD)/include $(WARNINGS) $(TIDY_FLAGS) 2>/dev/null && touch $@

# clang-tidy reports clang's warnings, so this adds gcc's. Its output is what `make test` needs next.
lint-werror:
	@$(SUBMAKE) WERROR=-Werror test-programs

lint-structure: $(BUILD)/infermeter
	@python3 .ci/structure.py $< $(CC) $(DAEMON_FLAGS)
