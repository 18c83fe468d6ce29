# The crate, which users build themselves. These are its checks, and how the tests' Rust programs are built.

TEST_PACKAGES += rustc cargo
LINT_PACKAGES += rust-clippy rustfmt $(RUST_PEER_PACKAGES)
RUST_PEER_PACKAGES = librust-prometheus-dev
RUST_SOURCES := $(wildcard client/rust/*.rs client/rust/*.toml client/rust/src/*.rs) client/library/exports.c $(HEADERS)
CRATES = client/rust client/examples/rust tests/e2e/languages/rust tests/bench/rust
CARGO_TARGET := build/cargo

# Debian's packages stand in for the registry. This build's C flags may name a sanitizer, which Rust does not link.
CARGO = env -u CFLAGS PATH='$(TOOLCHAIN_PATH)':"$$PATH" CARGO_TARGET_DIR=$(abspath $(CARGO_TARGET)) cargo
CARGO_FLAGS = --quiet --release --offline --config 'source.crates-io.replace-with="debian"' \
	--config 'source.debian.directory="/usr/share/cargo/registry"'

.PHONY: lint-rust format-rust

lint-rust:
	@for crate in $(CRATES); do \
		$(CARGO) fmt --manifest-path $$crate/Cargo.toml -- --check && \
		$(CARGO) clippy --manifest-path $$crate/Cargo.toml $(CARGO_FLAGS) --all-targets -- -D warnings || exit; done
	@RUSTDOCFLAGS=-Dwarnings $(CARGO) doc --manifest-path client/rust/Cargo.toml $(CARGO_FLAGS)

format-rust:
	@for crate in $(CRATES); do $(CARGO) fmt --manifest-path $$crate/Cargo.toml || exit; done
