PYTHON ?= python3
# The peer in the benchmark, tea-tasting, needs Python 3.12 or later.
PEER_PYTHON ?= $(firstword $(wildcard $(HOME)/.pyenv/versions/3.1[2-9].*/bin/python) >=3.12)
BIN := .venv/bin
UV := .tools/bin/uv

.PHONY: setup demo lint test test-all install-test bench

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --compile-bytecode --python .tools/bin/python
	touch $@

demo: setup
	$(BIN)/abstats demo demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: QUICK := --quick
test test-all: lint
	$(BIN)/python -m compileall -q abstats
	$(BIN)/pytest -q -n 2 --dist loadfile -rs $(QUICK)

# Outside the checkout, runs the demo from a wheel, and checks it with an install of the last commit.
install-test: | $(UV)
	bash .ci/install-test $(abspath $(UV))

.bench/peer: | $(UV)
	$(UV) venv --quiet --python '$(PEER_PYTHON)' $@
	$(UV) pip install --quiet --python $@/bin/python tea-tasting duckdb polars pyarrow

# For example: make bench CASES=all
bench: setup .bench/peer
	$(BIN)/python -m compileall -q abstats flows
	$(BIN)/python benchmarks/speed.py .bench $(CASES) --peer-python .bench/peer/bin/python
