# CatBoost has no build for a later Python.
PYTHON ?= python$(shell cat .python-version)
PEER_PYTHON ?= python3.11
BIN := .venv/bin
export DO_NOT_TRACK := 1

.PHONY: setup run test test-slow viz peers

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

run: setup
	$(BIN)/kedro run --pipeline=image_shift

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

.venv/installed-all: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev,cluster,viz]"
	touch $@

viz: .venv/installed-all
	$(BIN)/kedro viz run

# Needs Chromium and micromamba on the PATH, and Hugging Face.
test-slow: .venv/installed-all
	$(BIN)/pytest -m slow

# The peers need older versions of Python and NumPy, and have their own licences, so each lives apart.
peers: .venv-alibi/installed .venv-dataeval/installed .venv-evidently/installed .venv-nannyml/installed

.venv-%/installed: benchmarks/%-requirements.txt
	$(PEER_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
