PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv

.PHONY: setup demo lint test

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

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile -rs
