# A thin layer over meson. Plain `make` installs no packages and needs no network.
BUILD ?= build
PREFIX ?= /usr/local
PLACE = $(patsubst ~/%,$(HOME)/%,$(PREFIX))

# The build in which warnings are errors.
STRICT = $(BUILD)/strict

# The one whose programs all write what a sanitizer reports to one log.
WATCHED = $(BUILD)/watched

# What the end-to-end tests need beside a build.
FETCHED = debian.tar guest-kernel/initrd seaweedfs/weed agents/fetched mcp-clients/node_modules \
          guest-kernel-6.12/initrd e2b-clients/node_modules

MAKEFLAGS += --no-print-directory
NEED = @packaging/install-packages build

FOLDERS = $(wildcard .ci bench deploy examples packaging src tests)
C_FILES = $(sort $(shell find $(FOLDERS) -name '*.[ch]'))
SHELL_FILES = $(sort $(shell grep -rlIE '^.(!/bin/(ba)?sh| shellcheck shell=)' $(FOLDERS) \
                             --exclude='*.py' --exclude='*.c'))
PYTHON_FILES = $(sort $(shell find $(FOLDERS) -name '*.py'; \
                              grep -rlIE '^.!/usr/bin/(env )?python3' $(FOLDERS)))
TYPED_FILES = $(filter-out tests/%,$(PYTHON_FILES))

.PHONY: all demo test test-sanitized test-cluster unit lint tidy bench fuzz soak deb image install clean

all: $(BUILD)/build.ninja
	ninja -C $(BUILD)

$(BUILD)/build.ninja:
	meson setup $(BUILD)

# Line numbers are enough for a sanitizer's report. To optimize would double the time of the build.
$(BUILD)/sanitized/build.ninja:
	meson setup $(@D) -Db_sanitize=address,undefined -Doptimization=0 -Ddebug=false -Dc_args=-g1

$(WATCHED)/build.ninja:
	meson setup $(@D) -Db_sanitize=address,undefined -Dsanitizer_log=true -Doptimization=1 \
	    -Ddebug=false -Dc_args=-g1

$(BUILD)/strict/build.ninja:
	meson setup $(@D) -Dwerror=true

demo:
	$(NEED) demo
	@$(MAKE) all
	examples/demo $(BUILD)/cordon

test:
	$(NEED) unit demo deb test vm
	@$(MAKE) -j2 $(addprefix $(BUILD)/,$(FETCHED)) all unit
	tests/e2e/run-all $(BUILD)

test-sanitized:
	$(NEED) unit demo deb test vm
	@$(MAKE) -j2 $(addprefix $(BUILD)/,$(FETCHED)) $(WATCHED)/build.ninja
	ninja -C $(WATCHED)
	ln -sf $(foreach path,$(FETCHED),../$(firstword $(subst /, ,$(path)))) $(WATCHED)
	tests/e2e/run-all $(WATCHED)

# As root.
test-cluster:
	$(NEED) image cluster
	@$(MAKE) -j2 image $(BUILD)/cluster-tools/fetched $(BUILD)/seaweedfs/weed \
	    $(BUILD)/e2b-clients/node_modules
	tests/cluster/run $(BUILD) /usr/bin/python3 -B -m pytest -p no:cacheprovider -ra tests/cluster

# Where Debian's kernel cannot be had, the tests that need it are skipped, and say so. Not in CI.
$(BUILD)/guest-kernel/initrd: tests/vm/fetch-kernel tests/vm/init
	tests/vm/fetch-kernel $(@D) || test -z "$$CI"

# The landlock tier needs a later one than Debian 12's usual.
$(BUILD)/guest-kernel-6.12/initrd: tests/vm/fetch-kernel tests/vm/init
	tests/vm/fetch-kernel $(@D) 6.12 || test -z "$$CI"

# The same goes for the S3 server, which needs micromamba.
$(BUILD)/seaweedfs/weed: tests/e2e/fetch-seaweedfs
	tests/e2e/fetch-seaweedfs $(@D) || test -z "$$CI"

# And for Claude Code and Codex, which come from npm.
$(BUILD)/agents/fetched: tests/e2e/fetch-agents
	tests/e2e/fetch-agents $(@D) || test -z "$$CI"

# And for the MCP and E2B clients, which come from npm.
$(BUILD)/mcp-clients/node_modules: tests/e2e/fetch-mcp-clients
	tests/e2e/fetch-mcp-clients $(@D) || test -z "$$CI"

$(BUILD)/e2b-clients/node_modules: tests/e2e/fetch-e2b-clients
	tests/e2e/fetch-e2b-clients $(@D) || test -z "$$CI"

# And for the root that images are tested with, which only root can make.
$(BUILD)/debian.tar: tests/e2e/fetch-debian
	mkdir -p $(@D)
	tests/e2e/fetch-debian $@ || test -z "$$CI"

$(BUILD)/peers/fetched: bench/fetch-peers
	bench/fetch-peers $(@D) || test -z "$$CI"

$(BUILD)/cluster-tools/fetched: tests/cluster/fetch-tools
	tests/cluster/fetch-tools $(@D)

unit: $(BUILD)/sanitized/build.ninja
	meson test -C $(BUILD)/sanitized --print-errorlogs

lint:
	$(NEED) lint
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	@echo shellcheck; shellcheck $(SHELL_FILES)
	@echo flake8; flake8 --max-line-length 100 $(PYTHON_FILES)
	@echo mypy; mypy --strict --scripts-are-modules --cache-dir $(BUILD)/mypy $(TYPED_FILES)
	@echo eslint; NODE_PATH=/usr/share/nodejs eslint --format unix tests/e2e/mcp_clients
	@echo eslint; NODE_PATH=/usr/share/nodejs eslint --format unix --no-eslintrc \
	    --config tests/e2e/mcp_clients/.eslintrc.json examples src/interpreter tests/cluster
	@echo eslint; NODE_PATH=/usr/share/nodejs eslint --format unix src/oversight/console
	@echo tsc; tsc --project src/interpreter/kernels && tsc --project src/oversight/console
	mandoc -Tlint -Wwarning docs/cordon.1
	@$(MAKE) $(STRICT)/build.ninja
	ninja -C $(STRICT)
	@$(MAKE) tidy STEPS=8000

# How far clang's analyzer explores from each function. This is its own default, which takes
# longer than all of the tests, so lint gives it less.
STEPS = 225000

# Not from the build's own commands: those hold flags that only gcc knows, and some files thrice.
# The analyzer wanders over a large heap, and is quicker if that has huge pages.
tidy: export GLIBC_TUNABLES = glibc.malloc.hugetlb=1
tidy:
	@echo clang-tidy; printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P "$$(nproc)" -I FILE \
	    clang-tidy --quiet FILE -- -std=gnu11 -fno-caret-diagnostics -D_GNU_SOURCE \
	    '-DCORDON_VERSION=""' -Isrc -Itests -isystem /usr/share/include/llhttp \
	    -isystem /usr/include/hs -Xclang -analyzer-config -Xclang max-nodes=$(STEPS)

bench:
	$(NEED) bench
	@$(MAKE) -j2 $(BUILD)/agents/fetched $(BUILD)/peers/fetched all
	bench/run $(BUILD)

fuzz:
	$(NEED) fuzz
	tests/fuzz/run

# As root. SOAK takes the options of tests/soak/soak.py, as in SOAK='--count 500 --seed 7'.
soak:
	$(NEED) soak
	@$(MAKE) all
	tests/soak/run $(BUILD)/cordon $(SOAK)

deb:
	$(NEED) deb
	@$(MAKE) all
	packaging/deb/make-package $(BUILD) $(BUILD)

# IMAGE_PACKAGES names more of Debian's packages, for the sandboxes' use.
image:
	$(NEED) image
	@$(MAKE) all $(BUILD)/debian.tar
	packaging/image/make-image $(BUILD) $(IMAGE_PACKAGES)

install: all
	packaging/install-tree $(BUILD) "$(DESTDIR)$(PLACE)"
	@test -n "$(DESTDIR)" || test "$$(command -v cordon)" -ef "$(PLACE)/bin/cordon" || \
	    echo 'To find this cordon: export PATH="$(PLACE)/bin:$$PATH"'

clean:
	rm -rf $(BUILD)
