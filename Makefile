PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench zoo

demo: $(VENV)/.base
	$(BIN)/oddspot demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs ODDSPOT_DATA. Name some studies with STUDIES="suite speed"; all of them take hours.
bench: $(VENV)/.dev
	$(BIN)/python -m oddspot_bench.studies $(STUDIES)

# Needs ODDSPOT_DATA.
zoo: $(VENV)/.dev
	$(BIN)/python -m oddspot_bench.studies.shelf

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@
