PYTHON ?= python3
PIP_FLAGS ?=
BIN := .venv/bin
INSTALLED := .venv/.installed
IPEX := .venv-ipex
PEERS := .venv-peers
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

# The tests start many interpreters, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install install-crf install-ipex install-peers demo test test-slow test-long test-ipex test-install lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install $(PIP_FLAGS) --editable '.[dev]'
	touch $@

install-crf: .venv/.crf-installed

.venv/.crf-installed: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable '.[crf]'
	touch $@

install-ipex: $(IPEX)/.installed

$(IPEX)/.installed: pyproject.toml
	$(PYTHON) -m venv $(IPEX)
	$(IPEX)/bin/python -m pip install $(PIP_FLAGS) --editable '.[ipex]' pytest
	touch $@

# Ultralytics is AGPL, and only a benchmark runs it. With its dependencies it would replace the headless OpenCV.
install-peers: $(PEERS)/.installed

$(PEERS)/.installed: | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(PEERS) ultralytics==8.4.190
	touch $@

demo: install
	$(BIN)/ads demo

test: install
	$(PYTEST)

test-slow: install-crf
	$(PYTEST) -m 'slow and not long'

test-long: install-crf
	$(PYTEST) -m long

# torch 2.8 cannot export, so the main environment makes the models.
test-ipex: install install-ipex
	$(BIN)/python -m ads.testing $(IPEX)/samples
	ADS_CONFORMANCE_SAMPLES=$(IPEX)/samples $(IPEX)/bin/pytest --confcutdir=tests/ipex tests/ipex

# The wheel and the last commit's git URL, each in a new environment outside the checkout.
test-install: install
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir "$$scratch" .; \
	for source in "file://$$(echo "$$scratch"/*.whl)" "git+file://localhost$(CURDIR)"; do \
	  $(PYTHON) -m venv --clear "$$scratch/env"; \
	  "$$scratch/env/bin/python" -m pip install --quiet "ads-toolchain[all] @ $$source"; \
	  (cd "$$scratch" && rm -rf ads-demo && env/bin/ads demo); \
	done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install install-peers
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/pytest benchmarks $(BENCH)
