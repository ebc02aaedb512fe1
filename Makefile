# Everything is installed inside the checkout, in .tools and .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := $(CURDIR)/.venv/bin
LOWEST := .tools/lowest
SYNC := $(UV) sync --frozen --inexact --all-extras
PACKAGES := $(patsubst %/pyproject.toml,%,$(wildcard agentcore-*/pyproject.toml agentcore-adapters/*/pyproject.toml plugins/*/pyproject.toml))
# Also on two cores, since many tests wait for a server or another process.
PYTEST_FLAGS := --numprocesses=4 --dist=loadfile
CXX_FILES = $(shell find native -name build -prune -o -name '*.[ch]pp' -print)

# The tests start hundreds of processes, and each would compile all of its imports anew.
unexport PYTHONDONTWRITEBYTECODE

# Builds and tests native/ under one of its CMake presets.
native = cd native && export PATH="$(BIN):$$PATH" && \
	cmake --preset $(1) && cmake --build --preset $(1) && ctest --preset $(1)

.PHONY: help chat test test-lowest test-installs dist lint format sanitize bench docs api install tools

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

chat: tools ## Chat with a local model; ARGS go to `agentcore chat`
	@$(SYNC) --no-dev </dev/null >&2
	@"$(BIN)/agentcore" chat $(ARGS)

test: install ## Run the Python tests and the C++ tests
	$(call native,release-perf)
	"$(BIN)/pytest" $(PYTEST_FLAGS) $(ARGS)

test-lowest: tools ## Run the Python tests on PYTHON, with each dependency at its lower bound
	$(UV) venv --quiet --clear --python $(PYTHON) $(LOWEST)
	$(UV) pip compile --quiet --python $(LOWEST) --resolution lowest-direct --all-extras \
		$(PACKAGES:%=%/pyproject.toml) | grep == > $(LOWEST)/constraints.txt
	$(UV) pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/constraints.txt --group dev \
		--all-extras $(PACKAGES:%=--requirements %/pyproject.toml) $(PACKAGES:%=--editable %)
	$(LOWEST)/bin/pytest $(PYTEST_FLAGS) $(ARGS)

test-installs: install dist ## Install in each documented way, with pip and with uv, and chat
	"$(BIN)/pytest" -m installs tests/test_installing_page.py $(ARGS)

dist: tools ## Build each package's sdist, and its wheel from that, into dist/
	rm -rf dist
	for package in $(PACKAGES); do $(UV) build --quiet --python .venv --out-dir dist $$package || exit; done

lint: install ## Check style, types, the direction of imports and the public API
	$(UV) lock --check
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/python" scripts/check_cycles.py
	"$(BIN)/python" scripts/check_api.py
	@"$(BIN)/clang-format" --dry-run --Werror $(CXX_FILES)

format: install ## Format Python and C++
	"$(BIN)/ruff" check --fix-only
	"$(BIN)/ruff" format
	@"$(BIN)/clang-format" -i $(CXX_FILES)

sanitize: install ## Test the kernel under the sanitizers, and its binding under ASan
	$(call native,asan)
	$(call native,ubsan)
	$(call native,tsan)
	PATH="$(BIN):$$PATH" scripts/test-binding-under-asan

bench: install ## Time AgentCore beside its peers, and draw the chart
	"$(BIN)/python" benchmarks/compare.py $(ARGS)

docs: install ## Build the manual into build/manual
	NO_MKDOCS_2_WARNING=1 "$(BIN)/mkdocs" build --strict

api: install ## For a release: record in api/ what its docs show
	"$(BIN)/python" scripts/check_api.py --release

install: tools
	@$(SYNC) </dev/null >&2

tools:
	@command -v $(PYTHON) >/dev/null || { echo "AgentCore needs Python 3.10 or later, and $(PYTHON) was not found: install it, or set PYTHON." >&2; exit 1; }
	@$(PYTHON) scripts/bootstrap.py </dev/null >&2
