# `make demo` and `make test` do all set-up themselves.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-builds lint docs setup

demo: setup
	$(BIN)/freshbench demo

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
	PYTHONPATH=tests $(BIN)/python -m support.reference > docs/reference.md

setup: $(VENV)/.installed
	@sh infra/system-packages.sh

$(VENV)/.installed: pyproject.toml constraints.txt
	@PYTHON=$(PYTHON) sh infra/system-packages.sh python
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(if $(PIP_INDEX_URL),UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$$PIP_INDEX_URL}") \
		$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev]'
	@touch $@
