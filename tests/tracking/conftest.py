import os

import pytest
from mock_wandb import MockWandb

from benchmarks._made_up import FAILED, PENDING, MadeUpSweep


@pytest.fixture
def server():
    mock = MockWandb()
    yield mock
    mock.close()


@pytest.fixture
def logged_out(server, tmp_path, monkeypatch):
    """This process, and those started from it, know of no W&B but the mock, and of no key."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB__FILE_STREAM_TRANSMIT_INTERVAL", "0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def logged_in(logged_out, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)


@pytest.fixture
def impatient(logged_in, monkeypatch):
    """wandb gives up on a refusal after one more try, rather than at a deadline."""
    for client in ("GRAPHQL", "FILE_STREAM"):
        monkeypatch.setenv(f"WANDB__{client}_RETRY_MAX", "1")
        monkeypatch.setenv(f"WANDB__{client}_RETRY_WAIT_MIN_SECONDS", "0.01")
    monkeypatch.setattr("bandit_sweep.tracking.sender.CONFIRM_SECONDS", 0)


@pytest.fixture
def folder(tmp_path):
    with MadeUpSweep(tmp_path / "sweep") as sweep:
        sweep.add("npr", [10, 20, FAILED, PENDING], settings={"model.width": 16})
        sweep.add("npr", [30], settings={"model.width": 32})
    return sweep.path
