PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest lint bench zoo

demo: $(VENV)/.base
	$(BIN)/oddspot demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile

# Reading images and training, on the lowest version of each library that pyproject.toml allows.
test-oldest: $(VENV)-oldest/.done
	$(VENV)-oldest/bin/pytest tests/test_frames.py tests/test_image_files.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs ODDSPOT_DATA. Name some studies with STUDIES="suite speed"; all of them take hours.
bench: $(VENV)/.dev
	PYTHONPATH=benchmarks $(BIN)/python -m studies $(STUDIES)

# Needs ODDSPOT_DATA.
zoo: $(VENV)/.dev
	PYTHONPATH=benchmarks $(BIN)/python -m studies.shelf

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@

$(VENV)-oldest/.done: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) -c "import tomllib; print(*tomllib.load(open('$<', 'rb'))['project']['dependencies'], sep='\n')" \
		| sed 's/>=/==/' > $(@D)/oldest.txt
	$(@D)/bin/pip install --quiet -e '.[openvino]' -r $(@D)/oldest.txt pytest hypothesis
	touch $@
