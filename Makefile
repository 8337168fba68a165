PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv --system-certs
LOCK := requirements-dev.txt

# uv installs no bytecode, so without Python's own cache every process would compile PyTorch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test lint check-wheel reference lock

demo: .venv/installed
	$(BIN)/corpuskit clean examples/ --langs en-vi -o demo-corpus/

install: .venv/installed-for-tests

test: install
	$(BIN)/pytest $(PYTEST_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check-wheel: | $(BIN)/uv
	bash .ci/check-wheel

reference: install
	$(BIN)/python scripts/generate_reference.py

# Existing pins are kept where possible. LOCK_ARGS=--upgrade moves them to the latest releases.
lock: | $(BIN)/uv
	echo uv | $(UV) pip compile --quiet pyproject.toml - --all-extras --universal --no-annotate \
		--custom-compile-command 'make lock' --output-file $(LOCK) $(LOCK_ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint $(LOCK) uv

# These two are stamp files, so that the installer runs again only when the dependencies may have changed.
.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

# The lock file only constrains versions, so a dependency that it does not list is still installed.
.venv/installed-for-tests: pyproject.toml $(LOCK) | $(BIN)/uv
	$(UV) pip install --quiet --python $(BIN)/python --constraints $(LOCK) --requirements pyproject.toml --all-extras -e .
	touch $@ .venv/installed
