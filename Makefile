PYTHON ?= python3
CORES ?= all
STUDY ?= config/config.yaml
BIN := .venv/bin

.PHONY: run test lint bench setup

run: setup
	exec $(BIN)/signalbench run "$(STUDY)" --cores $(CORES)

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: setup
	$(BIN)/python benchmarks/speed.py

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
