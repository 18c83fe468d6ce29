# The Go module, which users build themselves. These are its checks, and how the tests' Go programs are built.

TEST_PACKAGES += golang-go
LINT_PACKAGES += $(GO_PEER_PACKAGES)
GO_PEER_PACKAGES = golang-github-prometheus-client-golang-dev
GO_SOURCES := client/go/go.mod $(shell find client/go -name '*.go')
GO_ENVIRONMENT = PATH='$(TOOLCHAIN_PATH)':"$$PATH" GOCACHE=$(abspath build/go-cache) GOFLAGS=-buildvcs=false GOPROXY=off
GO = $(GO_ENVIRONMENT) go

# As its users build it, or under the race detector in a sanitized build. It is for a package of tests/go.mod.
GO_BUILD = cd $(<D) && $(if $(SANITIZE),CGO_ENABLED=1,CGO_ENABLED=0) $(GO) build $(if $(SANITIZE),-race) \
	-o $(abspath $@) . && touch $(abspath $@)

# Debian's packages of other modules are found by GOPATH, so there this one is too.
GO_WITH_PEERS = GO111MODULE=off GOPATH=$(abspath build/gopath):/usr/share/gocode CGO_ENABLED=0 $(GO)

build/gopath/src/infermeter:
	$(call SAY,LINK) ln -sfn ../../../client/go $@

.PHONY: lint-go format-go

lint-go: build/gopath/src/infermeter
	@$(GO_ENVIRONMENT) gofmt -d client tests | (! grep '')
	@for module in client/go client/examples/go tests; do (cd $$module && $(GO) vet ./...) || exit; done
	@$(GO_WITH_PEERS) vet -tags peers ./tests/bench/go

format-go:
	@$(GO_ENVIRONMENT) gofmt -w client tests
