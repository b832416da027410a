PYTHON ?= python3
CORES ?= all
STUDY ?= config/config.yaml
BENCHMARKS ?= command_speed reading_speed model_speed kalman_speed live_speed gaussian_filters floor_accuracy ensemble_filter \
	particle_speed particle_outputs epidemic_speed twisted_filter pmmh_speed ricker_pmmh \
	feature_speed training_speed particle_scaling network_scaling dry_run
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
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	@missed=; for name in $(BENCHMARKS); do \
		echo "== $$name"; $(BIN)/python benchmarks/$$name.py || missed="$$missed $$name"; \
	done; [ -z "$$missed" ] || { echo "Missed a target:$$missed"; exit 1; }

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@
