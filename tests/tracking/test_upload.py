"""`upload`, against a mock on the loopback."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from mock_wandb import steps

from bandit_sweep import load
from bandit_sweep.commands.upload import main as upload
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.tracking.payload import Payloads


def first_run(folder):
    payloads = Payloads(Folder(folder))
    run = payloads.packs[0].runs[0]
    return run.name, payloads.id_of(run)


def problems(folder):
    with pytest.raises(SystemExit) as ending:
        upload(folder, [])
    return ending.value.code.splitlines()


def test_it_sends_each_run_and_the_workspace_once(server, logged_out, folder, tmp_path, capsys):
    (tmp_path / "netrc").write_text(
        f"machine {server.url.removeprefix('http://')} login user password {'0' * 40}\n"
    )
    upload(folder, ["wandb.project=p"])
    assert capsys.readouterr().out == "Uploaded 4 runs to tester/p.\n"
    sent = server.by_name()
    failed = sent.pop("npr model.width=16 toy seed=2")
    assert (failed["state"], failed["summaries"][-1]["error"]) == ("failed", "its scores were not finite")
    assert {name: run["summaries"][-1]["regret"] for name, run in sent.items()} == pytest.approx(
        {
            "npr model.width=16 toy seed=0": 10,
            "npr model.width=16 toy seed=1": 20,
            "npr model.width=32 toy seed=0": 30,
        }
    )
    (view,) = server.views
    section = json.loads(view["spec"])["section"]
    (panel,) = section["panelBankConfig"]["sections"][0]["panels"]
    assert (
        panel["config"].items()
        >= {"groupBy": "variant.value", "groupAgg": "mean", "groupArea": "stderr"}.items()
    )
    cut, lost, whole = sent.values()
    assert panel["config"]["metrics"][0] in whole["history"][0]
    assert section["runSets"][0]["filters"]["filters"][0]["value"] == whole["groupName"]

    cut.update(state="crashed", history=cut["history"][:20], summaries=cut["history"][19:20])
    del server.runs[lost["name"]]
    moved = shutil.copytree(folder, tmp_path / "on the login node")
    for expected in ("Uploaded 2 runs", "Uploaded 0 runs"):
        upload(moved, ["wandb.project=p"])
        assert expected in capsys.readouterr().out
    assert [steps(server.by_name()[name]) for name in sent] == [[*range(2, 101, 2)]] * 3
    assert len(server.views) == 1


def test_a_folder_of_the_first_release_goes_up_under_the_ids_that_it_had(server, logged_in, tmp_path):
    released = shutil.copytree(
        Path(__file__).parents[1] / "results/version_1_released", tmp_path / "released"
    )
    before, results = sorted(released.rglob("*")), load(released)
    upload(released, [])
    finished = results.summary[results.summary["status"] == "finished"]
    assert sum(run["state"] == "finished" for run in server.runs.values()) == len(finished) > 0
    for name, regret in zip(finished["run"], finished["regret"].fillna(0), strict=True):
        run = server.runs[hashlib.sha256(f"{results.id}/{name}".encode()).hexdigest()[:16]]
        assert run["history"][-1].get("regret", 0) == pytest.approx(regret)
    assert sorted(released.rglob("*")) == before


def test_it_goes_on_past_a_deleted_run_and_names_it(server, impatient, folder, capsys):
    name, deleted = first_run(folder)
    server.refusal = lambda what, run: 409 if (what, run) == ("UpsertBucket", deleted) else None
    (line,) = problems(folder)
    assert f"{name} did not arrive" in line and "deleted" in line and "repeat" not in line
    assert "Uploaded 3 runs" in capsys.readouterr().out
    assert sorted(run["state"] for run in server.runs.values()) == ["failed", "finished", "finished"]


def test_and_past_a_damaged_one(server, logged_in, folder):
    name, _ = first_run(folder)
    Folder(folder).rounds_file(name).write_text("cut")
    (line,) = problems(folder)
    assert f"{name} cannot be read" in line and len(server.runs) == 3


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.long
def test_rows_that_are_turned_down_are_no_success(server, impatient, folder, capsys, status):
    server.refusal = lambda what, _: status if what == "file_stream" else None
    assert ["did not arrive" in line for line in problems(folder)] == [True] * 4
    assert "Uploaded" not in capsys.readouterr().out

    server.refusal = lambda *_: None
    upload(folder, [])
    assert "Uploaded 4 runs" in capsys.readouterr().out
    assert sorted(len(run["history"]) for run in server.runs.values()) == [0, 50, 50, 50]


@pytest.mark.long
def test_it_waits_out_a_rate_limit(server, impatient, folder, capsys):
    seen = set()  # each kind of request about a run is turned down once
    server.refusal = lambda what, run: (
        None if not run or (what, run) in seen else seen.add((what, run)) or 429
    )
    upload(folder, [])
    assert "Uploaded 4 runs" in capsys.readouterr().out
    assert sorted(len(run["history"]) for run in server.runs.values()) == [0, 50, 50, 50]


@pytest.mark.parametrize(("key", "cause"), [("", "not logged in"), ("0" * 40, "cannot be reached")])
def test_it_says_why_it_cannot(server, impatient, folder, monkeypatch, key, cause):
    server.close()
    monkeypatch.setenv("WANDB_API_KEY", key)
    with pytest.raises(InputError, match=cause):
        upload(folder, [])
