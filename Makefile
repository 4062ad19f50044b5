PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: install demo docs test lint llama-server chromium

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[mlx,ray,test]"
	touch $@

# Tests against a real llama-server are skipped without this.
llama-server: .llama.cpp/bin/llama-server

.llama.cpp/bin/llama-server:
	micromamba create --yes --quiet --prefix ./.llama.cpp --override-channels --channel conda-forge llama.cpp

# Tests of the report's page are skipped without a chromium on PATH. This installs Debian's.
chromium:
	command -v chromium || { $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -qq -y chromium; }

demo: install
	$(BIN)/python -m channel.run scenarios/a6.yaml

docs: install
	$(BIN)/python -m scripts.settings_reference

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One thread each, for the agents that the tests start too: spinning threads would fight for cores.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -rfEs -n $(WORKERS)
