# .venv keeps its interpreter and its build of torch until you name others. Then it is built anew.
WHICH := -c 'import os, sys; print(os.path.realpath(sys.executable))' 2>/dev/null
BUILT_PYTHON := $(shell .venv/bin/python $(WHICH))
BUILT_TORCH := $(shell cat .venv/TORCH_BUILD 2>/dev/null)
PYTHON ?= $(if $(BUILT_PYTHON),"$(BUILT_PYTHON)",python3)
# One of PyTorch's own indexes, such as cpu or cu126, or the URL of any index. Empty is pip's own.
TORCH_BUILD ?= $(BUILT_TORCH)
TORCH_INDEX = $(if $(findstring /,$(TORCH_BUILD)),,https://download.pytorch.org/whl/)$(TORCH_BUILD)

BIN := .venv/bin
# Compiling every file would double the install's time. Python compiles those that it imports, and must keep them.
INSTALL := install --no-compile --prefer-binary --constraint constraints.txt
unexport PYTHONDONTWRITEBYTECODE
PIP := $(BIN)/python -m pip $(INSTALL)
# The install imports these two lists side by side, so that no job has to compile them.
FIRST_IMPORTS := 'torch, numba, hydra, submitit, wandb' 'pandas, pyarrow.parquet, sklearn.datasets, matplotlib.figure'
# One thread a process: the work is many small operations, and tests and jobs already fill the cores.
export OMP_NUM_THREADS ?= 1

.PHONY: install demo test lint test-long test-lowest test-slurm test-hydra-next bench bench-peers gpu-check

install: .venv/dev-installed
	@echo "==> Compiling the remaining modules"
	@# A few of the libraries' files are for other versions of Python, and do not compile.
	@$(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib || true

ifneq ($(shell $(PYTHON) $(WHICH)) $(TORCH_BUILD),$(BUILT_PYTHON) $(BUILT_TORCH))
.PHONY: .venv/bin/activate
endif

# venv writes this file last, so an environment that was left half made is made again.
.venv/bin/activate:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' \
		|| { echo $(PYTHON) "is not Python 3.11 to 3.13. Name another, as in: make demo PYTHON=python3.12" >&2; exit 1; }
	@echo "==> Making .venv"
	$(PYTHON) -m venv --clear .venv
	@echo '$(TORCH_BUILD)' >.venv/TORCH_BUILD
	@# A recent pip reads an index in half the time.
	$(PIP) --quiet --upgrade pip

.venv/installed: .venv/bin/activate pyproject.toml constraints.txt
ifeq ($(TORCH_BUILD),)
	@echo "==> Installing. On Linux, PyPI's torch brings about 3 GB of CUDA; TORCH_BUILD=cpu leaves it out (see README.md)"
else
	@echo "==> Installing, with torch from $(TORCH_INDEX)"
	@# Other places that pip is set to search could outbid this index. pip skips an empty variable, hence the spaces.
	PIP_EXTRA_INDEX_URL=' ' PIP_FIND_LINKS=' ' $(PIP) --index-url '$(TORCH_INDEX)' torch
endif
	$(PIP) --editable .
	@echo "==> Loading the libraries for the first time"
	@printf '%s\n' $(FIRST_IMPORTS) | xargs -P 2 -I NAMES $(BIN)/python -c 'import NAMES'
	@touch $@

.venv/dev-installed: .venv/installed
	@echo "==> Installing the developers' tools"
	$(PIP) --quiet --editable '.[dev]'
	@touch $@

demo: .venv/installed
	$(BIN)/python -m bandit_sweep +experiment=demo hydra/launcher=local wandb.mode=disabled -m

# A worker takes consecutive tests, which share their fixtures, and then half of what another has left.
PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal
# Not empty: `make test` runs the long tests too, which saves starting the workers and loading the data twice.
LONG ?=

test: .venv/dev-installed
	$(BIN)/pytest -q $(PARALLEL) $(if $(LONG),-m 'not slurm and not lowest')

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-long: .venv/dev-installed
	$(BIN)/pytest -q $(PARALLEL) -m long

# A side environment, which borrows from the main one whatever has no pin: torch, above all.
# It needs Python 3.11, as some of the lowest versions have no wheels for a later one.
LOWEST := .venv/lowest
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

test-lowest: .venv/dev-installed
	$(BIN)/python -m venv --without-pip $(LOWEST)
	$(BIN)/python $(SITE_PACKAGES) >"$$($(LOWEST)/bin/python $(SITE_PACKAGES))/main.pth"
	$(BIN)/python tests/sweep/declared.py >$(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip $(INSTALL) --quiet --no-warn-conflicts --requirement $(LOWEST)/pins.txt --editable .
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/kernels $(LOWEST)/bin/python -m pytest -q --disable-plugin-autoload \
		-m lowest tests/sweep/test_lowest.py

test-slurm: .venv/dev-installed
	tests/sweep/one_node_slurm.sh $(BIN)/python -m pytest -q -m slurm tests/sweep/test_slurm.py

# Hydra's pre-release goes in a side folder, so the environment keeps the stable one.
test-hydra-next: .venv/dev-installed
	$(PIP) --quiet --upgrade --pre --no-deps --target .venv/hydra-next 'hydra-core>=1.4.0.dev0' \
		'omegaconf>=2.4.0.dev0' 'hydra-submitit-launcher>=1.4.0.dev0' 'hydra-joblib-launcher>=1.4.0.dev0'
	PYTHONPATH=$(CURDIR)/.venv/hydra-next $(BIN)/python -m pytest -q tests/sweep/test_command.py \
		tests/sweep/test_expansion.py tests/sweep/test_hydra_keys.py

BENCHMARKS ?= speed own_algorithm copied_agent peers agents hard_problems simple_rivals prompts feedback policies planning dry_run large_report large_files saved_tables large_log log_intervals log_verdicts

bench: install
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

# calvera pins another torch, so it is installed without its dependencies.
bench-peers: install
	$(PIP) --compile --editable '.[peers]'
	$(PIP) --compile --no-deps calvera==1.0.2
	$(BIN)/python -m benchmarks.peers

gpu-check: .venv/installed
	$(BIN)/python -m benchmarks.gpu
