# The programs that test the crate and the Go module.

TEST_PACKAGES += git binutils
TEST_PROGRAMS += $(addprefix $(BUILD)/tests/go_,driver crowd layout)

$(BUILD)/tests/go_%: tests/e2e/languages/go/%/main.go $(GO_SOURCES)
	$(call SAY,GO) $(GO_BUILD)

# These are the headers' code, which the sanitizers see through every other test.
TEST_PROGRAMS += $(if $(SANITIZE),,$(CLIENT_LIBRARIES) $(CARGO_TARGET)/release/driver)

$(CARGO_TARGET)/release/driver: tests/e2e/languages/rust/Cargo.toml $(wildcard tests/e2e/languages/rust/src/*/*.rs) $(RUST_SOURCES)
	$(call SAY,RUST) $(CARGO) build --manifest-path $< $(CARGO_FLAGS) && touch $@
