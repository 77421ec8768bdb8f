PYTHON ?= python3
BIN := .venv/bin
export DO_NOT_TRACK := 1

.PHONY: setup run test test-slow peers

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
	$(BIN)/pytest

# Needs Chromium on the PATH, and Hugging Face.
test-slow: setup
	$(BIN)/pytest -m slow

# alibi-detect needs NumPy 1 and has its own licence, so it lives apart.
peers: .venv-peers/installed

.venv-peers/installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
