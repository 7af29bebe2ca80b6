"""Reading an output folder, whole or damaged."""

import json
import shutil
from pathlib import Path

import pytest

from bandit_sweep import load
from bandit_sweep.errors import InputError


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("version_1_released"), tmp_path / "copy"))


def test_load_opens_version_1(stored):
    results = load(stored)
    assert results.rounds.shape[0] == 8 * 30
    assert results.name == "version_1_released"
    first, last = results.summary["run"][0], results.summary.query("status == 'failed'")["run"].iloc[-1]
    assert results.rounds_of(first, ["regret"])["regret"].sum() == results.summary["regret"][0]
    assert "not finite" in results.record(last)["error"]


def test_the_commands_open_version_1(stored, command):
    written = (stored / "summary.csv").read_bytes()
    (stored / "summary.csv").unlink()
    assert "8 finished, 1 pending, 1 interrupted, 2 failed" in command("status", stored).stdout
    assert (stored / "summary.csv").read_bytes() == written
    assert command("report", stored).returncode == 0
    assert "linucb" in (stored / "report" / "index.html").read_text()


@pytest.mark.parametrize("pattern", ["sweep.json", "plans/*/plan.json", "runs/*/run.json"])
def test_a_newer_version_is_refused(stored, pattern):
    path = next(stored.glob(pattern))
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        len(load(stored).summary)


@pytest.mark.parametrize(("name", "frame"), [("run.json", "summary"), ("rounds.parquet", "rounds")])
def test_a_damaged_file_is_named(stored, name, frame):
    path = next(stored.glob(f"runs/*/{name}"))
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match=f"{path.parent.name}/{name} is damaged"):
        getattr(load(stored), frame)


def test_a_deleted_run_is_pending_again(stored):
    run = next(stored.glob("runs/*"))
    shutil.rmtree(run)
    results = load(stored)
    assert results.summary.set_index("run")["status"][run.name] == "pending"
    with pytest.raises(InputError, match="no finished run"):
        results.rounds_of(run.name)
