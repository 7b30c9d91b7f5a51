PYTHON ?= python3
# The release that the tests and benchmarks ran on. For a build without CUDA on Linux, add
# PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu to the environment.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test notebooks test-latest test-install lint

demo: .venv/installed
	$(BIN)/bayes-w2v demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

notebooks: .venv/installed
	$(BIN)/pytest -q -m notebook --durations 0

# The newest Python, torch and ArviZ (1.x needs Python 3.12). conda-forge has torch without CUDA.
test-latest: .venv-latest/installed
	.venv-latest/bin/pytest -q tests/test_arviz.py tests/test_files.py tests/test_results.py

test-install: .venv/installed .venv-latest/installed
	$(BIN)/pytest -q -m install
	.venv-latest/bin/pytest -q -m install tests/test_install.py

.venv-latest/installed: pyproject.toml
	micromamba create --quiet --yes --prefix ./.venv-latest -c conda-forge python=3.13 pytorch-cpu pip
	.venv-latest/bin/pip install --quiet --editable . "arviz>=1" h5netcdf h5py hypothesis pytest
	touch $@

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@
