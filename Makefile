# Each target does its own set-up. They share one virtual environment, and each adds only what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL = $(if $(PIP_INDEX_URL),UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$$PIP_INDEX_URL}") \
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt

.PHONY: demo install setup system test test-builds lint docs

demo: $(VENV)/.demo system
	$(BIN)/freshbench demo

install: $(VENV)/.product system

setup: $(VENV)/.installed system

test test-builds: setup
	sh infra/system-packages.sh tests
	FRESHBENCH_NO_REMOTE=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile \
		-m '$(if $(filter test,$@),not )builds'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	PYTHONPATH=tests $(BIN)/python -m support.reference > docs/reference/cli.md

system:
	@sh infra/system-packages.sh

$(BIN)/uv:
	@PYTHON=$(PYTHON) sh infra/system-packages.sh python
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv

$(VENV)/.demo: pyproject.toml constraints.txt infra/not-for-demo.txt | $(BIN)/uv
	$(INSTALL) --excludes infra/not-for-demo.txt -e .
	@touch $@

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	@touch $@

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[dev]'
	@touch $@
