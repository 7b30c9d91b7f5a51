PYTHON ?= python3
# The release that the tests and benchmarks ran on. For a build without CUDA on Linux, add
# PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu to the environment.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/bayes-w2v demo

test: .venv/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@
