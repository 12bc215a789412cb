BIN := .venv/bin
PYTHON ?= python3
SUBMISSION_FOLDERS := $(filter-out %/_shared,$(wildcard submissions/*/*))

.PHONY: demo test lint benchmarks setup

demo: setup
	$(BIN)/snakemake --cores all reward_dense

test: lint
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	for folder in $(SUBMISSION_FOLDERS); do $(BIN)/mypy $$folder || exit; done
	$(BIN)/snakefmt --check workflow
	$(BIN)/snakemake --lint

benchmarks: setup
	$(BIN)/python -m benchmarks

setup: .venv/installed
	@scripts/system-packages.sh

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "searchgrade needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	@$(PYTHON) -m venv .venv || { echo "Run: sudo apt-get install python3-venv"; exit 1; }
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
