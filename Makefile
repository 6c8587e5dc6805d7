# Each target does its own set-up. They share one virtual environment, and each adds only what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL = $(if $(PIP_INDEX_URL),UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$$PIP_INDEX_URL}") \
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt

# The tests unpack and remove hundreds of thousands of files, so they keep them in memory if 12 GB are free there.
MEMORY_FOLDER = $(shell grep -qs ' /dev/shm .*noexec' /proc/mounts || \
	df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 12 * 2^20 { print "/dev/shm" }')
# More than two cores have, because tests often wait for a time limit, a server or the engine.
WORKERS ?= 4

.PHONY: demo install setup system test test-builds lint docs

demo: $(VENV)/.demo system
	$(BIN)/freshbench demo

install: $(VENV)/.product system

setup: $(VENV)/.installed system

test test-builds: setup
	sh infra/system-packages.sh tests
	FRESHBENCH_NO_REMOTE=1 PYTHONDONTWRITEBYTECODE= TMPDIR="$${TMPDIR:-$(or $(MEMORY_FOLDER),/tmp)}" \
		$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder -o tmp_path_retention_policy=failed \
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
