PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin

.PHONY: setup demo test test-slow lint

setup: $(VENV)/.installed $(VENV)/.mongodb

demo: setup
	$(BIN)/camoflow demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: setup
	$(BIN)/pytest -m slow

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: .python-version pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,dask,yolo]'
	# The reference for our metrics works with current NumPy, although it asks for an older one.
	$(BIN)/pip install --quiet --no-deps pysodmetrics==1.6.2
	touch $@

# FiftyOne brings MongoDB only on some systems. Everything but `browse` works without it.
$(VENV)/.mongodb: | $(VENV)/.installed
	@if $(BIN)/python -c 'from camoflow.infra.services.mongodb import find_mongod; exit(not find_mongod())'; then touch $@; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(abspath $(VENV))/mongodb --override-channels -c conda-forge mongodb && touch $@; \
	else echo "No MongoDB found, so 'camoflow browse' will not work. Install micromamba and run 'make setup' again."; fi
