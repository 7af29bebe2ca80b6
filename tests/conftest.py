"""Fixtures for every room: real data, a private cache, and the real command without its start-up time."""

import gc
import os
from pathlib import Path

import pytest
from forked import Command

REAL_DATA = os.environ.get("BANDIT_SWEEP_DATA")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """As in the command, the garbage collector skips the libraries' lasting objects, and runs seldom."""
    gc.set_threshold(100_000)
    collected = yield
    gc.freeze()
    return collected


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("set BANDIT_SWEEP_DATA to a folder that holds the publishers' files")
    return Path(REAL_DATA).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The workers of one session share it, so that each data set is parsed once."""
    own = tmp_path_factory.getbasetemp()
    session = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BANDIT_SWEEP_CACHE", str(session / "cache"))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        if REAL_DATA:
            patch.setenv("BANDIT_SWEEP_DATA", str(Path(REAL_DATA).resolve()))
        yield


@pytest.fixture(scope="session")
def command(tmp_path_factory, private_cache):
    """`command(*arguments, cwd=None, env=None)` runs `python -m bandit_sweep`; `.start(...)` does not wait.

    `env` adds to the environment, and a value of None removes a variable.
    """
    return Command(tmp_path_factory.mktemp("commands"))
