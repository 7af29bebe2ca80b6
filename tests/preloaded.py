"""What the server of `forked.py` does once, so that each command need not."""

import gc
import importlib
import weakref

gc.disable()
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

importlib.import_module("numba").njit(lambda: 0)()  # Numba sets itself up on first use

# On leaving, torch unregisters its operators one by one, which would take a tenth of a short command's time.
for finalizer in gc.get_objects():
    if type(finalizer) is weakref.finalize:
        finalizer.atexit = False
gc.freeze()
gc.enable()
