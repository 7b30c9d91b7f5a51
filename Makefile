PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo site test notebooks test-gensim test-install lint peers

demo: .venv/installed
	$(BIN)/bayes-w2v demo

# Any warning fails the build, and so does a link to a page or a heading that does not exist.
site: .venv/installed
	rm -rf build
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

notebooks: .venv/installed
	$(BIN)/pytest -q -m notebook --durations 0

test-gensim: .venv/installed .venv-gensim/installed
	$(BIN)/pytest -q -m gensim

test-install: .venv/installed
	$(BIN)/pytest -q -m install

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# What the benchmarks compare with. fastText needs a C++ compiler.
peers: .venv/installed .venv-gensim/installed
	$(BIN)/pip install --quiet --editable ".[benchmark]"

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

# gensim has no build past Python 3.13, so it gets an interpreter of its own.
.venv-gensim/installed:
	micromamba create --quiet --yes --prefix ./.venv-gensim -c conda-forge python=3.13 pip
	.venv-gensim/bin/pip install --quiet "gensim>=4.4"
	touch $@
