PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install install-all demo test lint bench

install: $(VENV)/.installed

# Also what the slower tests need: TensorFlow, ONNX, MPI, a notebook kernel, a browser driver.
install-all: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test-all,lint]'
	touch $(VENV)/.installed $(VENV)/.installed-test $(VENV)/.installed-lint

demo: $(VENV)/.installed
	$(BIN)/hpcprof run -c 2 --python $(BIN)/python examples/featurize.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck .ci/run tests/local-slurm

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
