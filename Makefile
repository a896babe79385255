PYTHON ?= python3
BIN := .venv/bin
PACKAGES := dlqa dlqa_core sweeps analysis
# Put in front of whatever starts Ray, for example a command that cuts off the network.
SANDBOX ?=
# Two processes take whole files, in the order that tests/conftest.py gives. `make test PARALLEL=` uses one.
PARALLEL ?= --numprocesses 2 --dist loadfile --no-loadscope-reorder
# Idle threads of OpenMP and OpenBLAS would spin on the core that the other process needs.
NO_SPINNING := OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4

.PHONY: install install-dev demo test test-cluster lint docs wheel bench gpu-check

install: .venv/.installed
install-dev: .venv/.installed-dev

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch .venv/.installed $@

demo: install
	$(SANDBOX) $(BIN)/dlqa run quickstart

# `make bench ONLY="dsa training"` runs only those. Most read the published datasets from $DLQA_DATA.
bench: install-dev
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(SANDBOX) $(BIN)/python -m benchmarks $(ONLY)

# It installs nothing, since a machine with a GPU may have no network. `make gpu-check REHEARSE=1` needs no GPU.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m benchmarks.gpu_check $(if $(REHEARSE),--rehearse)

wheel: install
	rm -f dist/dlqa-*.whl
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	$(BIN)/python -m pip freeze --exclude-editable | grep == > dist/constraints.txt

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build

docs: install-dev
	$(BIN)/python -m scripts.reference
	$(BIN)/mkdocs build

# Hundreds of processes start in the tests. Where Python may not write bytecode, each would compile dlqa again.
test: lint
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(NO_SPINNING) $(SANDBOX) $(BIN)/pytest $(PARALLEL)

# For root on a Debian machine that may be changed. The tests get namespaces of their own, with no route out, and all
# that they start ends with them. `make test-cluster ONLY=slurm` runs only the tests with that word.
test-cluster: install-dev
	apt-get install --yes --quiet=2 --no-install-recommends iproute2 nftables slurmctld slurmd slurm-client
	$(BIN)/python -m pip install --quiet "ray[default]"
	unshare --net --mount --pid --fork --kill-child --mount-proc bash -c 'mount -t tmpfs tests /run && \
		$(BIN)/pytest tests/deploy --basetemp=/run/tests --verbose --capture=no -k "$(ONLY)"; exit $$?'
