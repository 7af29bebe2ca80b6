PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
# One thread a process: the work is many small operations, and tests and jobs already fill the cores.
export OMP_NUM_THREADS ?= 1

.PHONY: install demo test lint test-slurm test-hydra-next bench bench-peers gpu-check

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@

install: .venv/installed

demo: install
	$(BIN)/python -m bandit_sweep +experiment=demo hydra/launcher=local wandb.mode=disabled -m

test: install
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 8 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slurm: install
	tests/sweep/one_node_slurm.sh $(BIN)/python -m pytest -q -m slurm tests/sweep

# Hydra's pre-release goes in a side folder, so the environment keeps the stable one.
test-hydra-next: install
	$(PIP) --upgrade --pre --no-deps --target .venv/hydra-next 'hydra-core>=1.4.0.dev0' 'omegaconf>=2.4.0.dev0' \
		'hydra-submitit-launcher>=1.4.0.dev0' 'hydra-joblib-launcher>=1.4.0.dev0'
	PYTHONPATH=$(CURDIR)/.venv/hydra-next $(BIN)/python -m pytest -q tests/sweep/test_command.py tests/sweep/test_expansion.py

BENCHMARKS ?= release speed peers agents planning large_report large_files

bench: install
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

# calvera pins another torch, so it is installed without its dependencies.
bench-peers: install
	$(PIP) --editable '.[peers]'
	$(PIP) --no-deps calvera==1.0.2
	$(BIN)/python -m benchmarks.peers

gpu-check: install
	$(BIN)/python -m benchmarks.gpu
