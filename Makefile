# Every target installs what it needs and is missing: see .ci/install.

# The extra programs that tests run. Each has an entry in .ci/install.
TEST_PROGRAMS := pgbouncer minio chromium

MODULES   := $(dir $(shell find . -name go.mod -not -path './.*'))
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
STAMP      = -X main.version=$(VERSION)

# The index's filter kernels use package simd/archsimd. Without the experiment they fall back to scalar code.
export GOEXPERIMENT := simd

# Muster's directory in the user's cache, as Go's os.UserCacheDir names it.
CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))/muster
export TOOLS := $(CACHE)/tools
export PATH  := $(PATH):/usr/sbin:$(TOOLS)/bin

# Where conda-forge's Postgres goes, and embedded.FindPostgres looks for it. Root
# runs Postgres as another user, who cannot enter root's home.
SERVERS := $(if $(filter 0,$(shell id -u)),/opt/muster,$(CACHE))
export POSTGRES_PREFIX := $(SERVERS)/$(if $(POSTGRES),postgres-$(POSTGRES),tools)

# make test POSTGRES=18 runs on that major version.
ifdef POSTGRES
export MUSTER_POSTGRES_BIN := $(POSTGRES_PREFIX)/bin
endif

.PHONY: build demo test test-unit chaos lint lint-go lint-sql bench bench-http bench-queue snapshot freeze dist postgres

build:
	go build -ldflags '$(STAMP)' -o bin/muster ./runner/cmd/muster

demo: build postgres
	bin/muster demo

# lint-go runs vet.
test: postgres
	@.ci/install $(TEST_PROGRAMS)
	go test -vet=off -timeout 20m $(TESTFLAGS) ./...
	GOEXPERIMENT=nosimd go test -vet=off ./bitmapworker/internal/exec

# The packages whose tests do not import tests/testenv, and so start no server.
test-unit:
	go test -vet=off $(TESTFLAGS) $$(go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | awk '!/tests\/testenv/ { print $$1 }')

chaos: postgres
	go test ./tests/chaos -run RandomFaults -v -count 1 -timeout 30m -faults 200 $(CHAOSFLAGS)

lint: lint-go lint-sql

lint-go:
	@.ci/install golangci-lint
	for module in $(MODULES); do (cd $$module && "$(TOOLS)/bin/golangci-lint" run ./...) || exit; done

lint-sql: postgres
	@.ci/install plpgsql-check
	go run ./tests/plpgsqlcheck

BENCH := go run ./measurements/cmd/bench

bench: postgres bench-queue bench-http
	$(BENCH) gather $(BENCHFLAGS)
	$(BENCH) gather -layout time -only new $(BENCHFLAGS)
	for subcommand in refresh list load export feed events surface; do $(BENCH) $$subcommand || exit; done

bench-http: postgres
	$(BENCH) http $(HTTPFLAGS)

bench-queue: postgres
	go -C measurements/peers run . $(QUEUEFLAGS)

# Turns sql/code into migrations.
snapshot:
	go run ./sql/snapshot

# Marks every migration as released.
freeze:
	go run ./sql/snapshot -freeze

dist: $(PLATFORMS:%=dist-%)

dist-%: NAME = muster-$(VERSION)-$*
dist-%:
	CGO_ENABLED=0 GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) \
		go build -trimpath -ldflags '-s -w $(STAMP)' -o dist/$(NAME)/muster ./runner/cmd/muster
	cp -R LICENSE $(wildcard *.md) docs dist/$(NAME)
	tar -C dist -czf dist/$(NAME).tar.gz $(NAME)
	rm -r dist/$(NAME)

postgres:
	@.ci/install postgres$(POSTGRES:%=-%)
