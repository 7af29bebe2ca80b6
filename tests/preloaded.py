"""What the server of `forked.py` does once, so that each command need not."""

import gc
import importlib

import numba

for name in (
    "torch",
    "pandas",
    "pyarrow.parquet",
    "scipy.linalg",
    "pooch",
    "pytest",
    "bandit_sweep.envs.published",
    "bandit_sweep.report.render.page",
    "bandit_sweep.commands.sweep",
    "bandit_sweep.sweep.plan.planner",
    "bandit_sweep.sweep.worker.player",
    "bandit_sweep.commands.session",
):
    importlib.import_module(name)

numba.njit(lambda: 0)()  # Numba sets itself up on first use
gc.freeze()
