PYTHON ?= python3
BIN := .venv/bin
# Put in front of whatever starts Ray, for example a command that cuts off the network.
SANDBOX ?=

.PHONY: install demo test lint

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(SANDBOX) $(BIN)/dlqa run quickstart

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(SANDBOX) $(BIN)/pytest
