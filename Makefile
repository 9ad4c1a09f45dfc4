PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST = $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-quick lint format stubs dashboards constraints npu-estimates

demo: $(INSTALLED)
	$(BIN)/labwatt demo

install: $(INSTALLED)

# Tests start hundreds of processes, which under PYTHONDONTWRITEBYTECODE would each compile labwatt.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q services clients/python loadtest
	$(PYTEST)

test-quick: $(INSTALLED)
	$(PYTEST) @tests/quick.txt

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

stubs: $(INSTALLED)
	$(BIN)/python tools/generate_stubs.py

dashboards: $(INSTALLED)
	$(BIN)/python tools/generate_dashboards.py

# Compiles a detector for each generation of NPU: make npu-estimates STORE=models TASK=tuberculosis
npu-estimates: $(INSTALLED)
	$(BIN)/python tools/npu/estimate.py $(STORE) $(TASK)

# Pins what is installed. To upgrade, empty constraints.txt and delete .venv first.
constraints: $(INSTALLED)
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "labwatt needs Python 3.11 or later: set PYTHON to one.")'
	@echo 'Installing labwatt and its tools in .venv, which takes a few minutes.'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[vision-training,dev]'
	touch $@
