BIN := .venv/bin
PYTHON ?= $(shell command -v python$(file <.python-version) || echo python3)
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock --editable
SUBMISSION_FOLDERS := $(filter-out %/_shared,$(wildcard submissions/*/*))

.PHONY: demo test lint benchmarks setup harbor lock

demo: .venv/installed
	@scripts/system-packages.sh
	$(BIN)/snakemake --cores all reward_dense

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not alone'
	$(BIN)/pytest -m alone

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	for folder in $(SUBMISSION_FOLDERS); do $(BIN)/mypy $$folder || exit; done
	$(BIN)/snakefmt --check workflow
	$(BIN)/snakemake --lint

benchmarks: setup
	$(BIN)/python -m benchmarks

setup: .venv/installed-for-development
	@scripts/system-packages.sh

harbor: .venv/harbor/bin/harbor

# For tests/test_harbor.py. Harbor gets an environment of its own, so that submissions do not get its packages.
.venv/harbor/bin/harbor:
	$(PYTHON) -m venv .venv/harbor
	.venv/harbor/bin/pip install --quiet --no-compile 'harbor>=0.26,<0.33'

lock:
	$(BIN)/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev]'
	{ grep '^#' requirements.lock; $(BIN)/pip freeze --exclude-editable | sed 's/+.*//'; } >.venv/lock
	mv .venv/lock requirements.lock

.venv/installed: pyproject.toml requirements.lock
	@scripts/require-python.sh '$(PYTHON)'
	@$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/installed-for-development: .venv/installed
	$(INSTALL) '.[dev]'
	@touch $@
