PYTHON ?= python3
VENV ?= .venv
NODE ?= /var/tmp/hpcprof-node
BIN := $(VENV)/bin

.PHONY: install install-all demo test test-node lint bench

install: $(VENV)/.installed

# Also what the slower tests need: TensorFlow, ONNX, MPI, a notebook kernel, a browser driver.
install-all: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test-all,lint]'
	touch $(VENV)/.installed $(VENV)/.installed-test $(VENV)/.installed-lint $(VENV)/.installed-gpu

demo: $(VENV)/.installed
	$(BIN)/hpcprof run -c 2 --python $(BIN)/python examples/featurize.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest

# As root, after `tests/emulated-node install`. The machine is built in NODE once, and kept.
test-node: $(VENV)/.installed-test $(VENV)/.installed-gpu
	HPCPROF_TEST_NODE=$(NODE) $(BIN)/python -m pytest tests/node

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck .ci/run tests/local-slurm tests/emulated-node

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
