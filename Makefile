PYTHON ?= python3
BIN := .venv/bin
# Put in front of whatever starts Ray, for example a command that cuts off the network.
SANDBOX ?=

.PHONY: install demo test lint wheel

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(SANDBOX) $(BIN)/dlqa run quickstart

wheel: install
	rm -f dist/dlqa-*.whl
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	$(BIN)/python -m pip freeze --exclude-editable | grep == > dist/constraints.txt

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(SANDBOX) $(BIN)/pytest
