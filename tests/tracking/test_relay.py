"""What a job's relay does with its updates, for each of wandb's settings and each fault of the server."""

import dataclasses
import subprocess
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from mock_wandb import ENTITY, MockWandb, offline_runs, steps

from bandit_sweep.results.folder import Folder
from bandit_sweep.tracking import relay
from bandit_sweep.tracking.payload import Payloads
from benchmarks._made_up import MadeUpSweep, live_run


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(relay, "PROBE_SECONDS", 120)
    monkeypatch.setattr(relay, "STEP_SECONDS", 120)


@contextmanager
def relaying(folder, mode="auto", project=None, entity=None, started_in=()):
    destination = Payloads(Folder(folder)).destination(project, entity)
    destination = dataclasses.replace(destination, started_in=[*map(str, started_in)])
    one = relay.Relay(relay.Orders(mode, destination, folder, folder / "plans/0001"))
    try:
        yield one
    finally:
        one.close()


def finished(folder):
    payloads = Payloads(Folder(folder))
    runs = [(pack, run) for pack in payloads.packs for run in pack.runs]
    return [payloads.settled(pack, run) for pack, run in runs if run.name in Folder(folder).finished()]


def notice(folder):
    file = folder / "plans/0001/wandb-notice.txt"
    return file.read_text() if file.exists() else ""


def write_settings(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"[default]\n{text}\n")


@pytest.mark.parametrize(
    ("where", "setting", "mode", "ends"),
    [
        ("wandb", "offline", "auto", "offline"),
        (".wandb", "disabled", "auto", "nowhere"),
        (".config/wandb", "offline", "auto", "offline"),
        ("first/wandb", "offline", "auto", "offline"),  # `resume`, typed somewhere else
        ("environment", "dryrun", "auto", "offline"),
        ("wandb", "disabled", "online", "online"),
        ("environment", "online", "offline", "offline"),
    ],
)
def test_the_mode_is_wandbs_own_unless_the_command_sets_it(
    server, logged_in, folder, tmp_path, monkeypatch, where, setting, mode, ends
):
    if where == "environment":
        monkeypatch.setenv("WANDB_MODE", setting)
    else:
        write_settings(tmp_path / where / "settings", f"mode = {setting}")
    with relaying(folder, mode, started_in=[tmp_path / "deleted", tmp_path / "first"]) as job:
        job.deliver(finished(folder)[:1])
    assert (len(server.runs), len(offline_runs(folder))) == (ends == "online", ends == "offline")
    assert bool(server.requests) == (ends == "online")
    assert ("stays offline" in notice(folder)) == ((mode, ends) == ("auto", "offline"))


@pytest.mark.parametrize(
    ("in_file", "in_environment", "in_command", "expected"),
    [(0, 0, 0, None), (1, 0, 0, "file"), (1, 1, 0, "environment"), (1, 1, 1, "command")],
)
def test_so_are_the_project_and_the_entity(
    server, logged_in, folder, tmp_path, monkeypatch, in_file, in_environment, in_command, expected
):
    if in_file:
        write_settings(tmp_path / "wandb/settings", "project = file\nentity = file")
    if in_environment:
        monkeypatch.setenv("WANDB_PROJECT", "environment")
        monkeypatch.setenv("WANDB_ENTITY", "environment")
    with relaying(folder, "auto", *["command"] * 2 * in_command) as job:
        job.deliver(finished(folder)[:1])
    (run,) = server.runs.values()
    assert (run["project"], run["entity"]) == (expected or "bandit_sweep", expected or ENTITY)
    assert (run["state"], notice(folder)) == ("finished", "")


@pytest.mark.parametrize(("machine", "found"), [("127.0.0.1:1", True), ("127.0.0.1:2", False)])
def test_a_login_stored_for_the_older_host_counts(
    server, logged_out, folder, tmp_path, monkeypatch, machine, found
):
    """wandb falls back from its default host to api.wandb.ai. Here it is the mock that has an alias."""
    monkeypatch.setattr(
        "wandb.sdk.lib.wbauth.wbnetrc.urls.forge_upstream_url", lambda _: "http://127.0.0.1:1"
    )
    (tmp_path / "netrc").write_text(f"machine {machine} login user password {'0' * 40}\n")
    with relaying(folder) as job:
        job.deliver(finished(folder)[:1])
    assert (len(server.runs), "not logged in" in notice(folder)) == (found, not found)


def test_online_without_a_key_says_so_and_never_prompts(server, logged_out, folder):
    with relaying(folder, "online") as job:
        job.deliver(finished(folder))
    assert "you are not logged in" in notice(folder)
    assert (len(offline_runs(folder)), server.requests) == (3, 0)


@pytest.mark.parametrize("insecure", [True, False])
def test_a_self_signed_server_is_used_if_wandb_is_told_to(impatient, folder, tmp_path, monkeypatch, insecure):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -keyout key -out cert"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "both").write_text((tmp_path / "key").read_text() + (tmp_path / "cert").read_text())
    server = MockWandb(tmp_path / "both")
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_INSECURE_DISABLE_SSL", str(insecure).lower())
    with relaying(folder) as job:
        job.deliver(finished(folder)[:1])
    server.close()
    assert [run["state"] for run in server.runs.values()] == ["finished"] * insecure
    assert ("certificate" in notice(folder)) != insecure


@pytest.mark.parametrize(
    ("refused", "status"),
    [
        ("everything", 401),
        ("everything", 429),
        ("UpsertBucket", 429),
        ("file_stream", 403),
        ("file_stream", 503),
    ],
)
@pytest.mark.long
def test_a_bad_server_loses_no_run_and_is_tried_again_later(server, impatient, folder, refused, status):
    first, second, third = finished(folder)
    with relaying(folder) as job:
        server.refusal = lambda what, _: status if refused in ("everything", what) else None
        job.deliver([first, second])
        assert len(offline_runs(folder)) == 2 and "W&B" in notice(folder)

        server.refusal = lambda *_: None
        job.deliver([third])
        assert len(offline_runs(folder)) == 3 and third.id not in server.runs

        job._next_try -= relay.OFFLINE_SECONDS
        job.deliver([first, third])
    assert len(offline_runs(folder)) == 3
    for update in (first, third):
        assert (server.runs[update.id]["state"], steps(server.runs[update.id])) == (
            "finished",
            [*range(2, 101, 2)],
        )


def test_a_silent_server_costs_one_try(server, logged_in, folder, monkeypatch):
    monkeypatch.setattr(relay, "PROBE_SECONDS", 1)
    monkeypatch.setattr(relay, "OFFLINE_SECONDS", 1e9)
    server.silent = True
    with relaying(folder) as job:
        for update in finished(folder):
            job.deliver([update])
    assert "timed out" in notice(folder)
    assert len(offline_runs(folder)) == 3 and server.requests <= 1


def test_one_refused_run_does_not_take_the_others_offline(server, impatient, folder):
    deleted, *others = finished(folder)
    server.refusal = lambda what, run: 409 if (what, run) == ("UpsertBucket", deleted.id) else None
    with relaying(folder) as job:
        job.deliver([deleted])
        job.deliver(others)
    assert deleted.run in notice(folder) and len(offline_runs(folder)) == 1
    assert [run["state"] for run in server.runs.values()] == ["finished"] * 2


@pytest.mark.parametrize("mode", ["offline", "online"])
def test_a_folder_that_was_renamed_is_not_brought_back(server, logged_in, folder, monkeypatch, mode):
    """It goes at the worst moment: when wandb is about to make a run's directories."""
    import wandb

    first, second, third = finished(folder)
    init = wandb.init
    with relaying(folder, mode) as job:
        job.deliver([dataclasses.replace(first, status="running")])
        monkeypatch.setattr(wandb, "init", lambda **given: folder.rename("renamed") and init(**given))
        for update in (second, third):
            with pytest.raises(OSError):
                job.deliver([update])
    assert not folder.exists()
    assert [run["state"] for run in server.runs.values()] == ["killed"] * (mode == "online")


@pytest.mark.parametrize("mode", ["offline", "online"])
def test_nothing_is_lost_if_wandb_core_is_stopped_in_a_delivery(server, logged_in, folder, monkeypatch, mode):
    import wandb

    first, second, _ = finished(folder)
    init = wandb.init

    def stopped_once(**given):
        monkeypatch.setattr(wandb, "init", init)
        (core,) = (one for one in psutil.Process().children() if one.name() == "wandb-core")
        core.terminate()
        return init(**given)

    with relaying(folder, mode) as job:
        job.deliver([dataclasses.replace(first, status="running")])
        monkeypatch.setattr(wandb, "init", stopped_once)
        job.deliver([second])
    assert notice(folder) == ""
    if mode == "online":
        assert [run["state"] for run in server.runs.values()] == ["killed", "finished"]
        assert [steps(run) for run in server.runs.values()] == [[*range(2, 101, 2)]] * 2
    else:
        assert b"finished" in (offline_runs(folder)[-1] / f"run-{second.id}.wandb").read_bytes()


def test_rows_that_other_code_streamed_are_marked(server, logged_in, folder):
    payloads = Payloads(Folder(folder))
    pack = dataclasses.replace(payloads.packs[0], code="earlier")
    for update in (payloads.playing(pack, pack.runs[0], live_run(5, rounds=31)), finished(folder)[0]):
        with relaying(folder) as job:
            job.deliver([update])
    (run,) = server.runs.values()
    assert (run["summaries"][-1]["other_code_until_round"], steps(run)) == (30, [*range(2, 101, 2)])


def test_replays_share_their_steps_with_each_other_and_with_what_was_streamed(tmp_path):
    generator = np.random.default_rng(0)
    clicks = [(generator.random(rounds) < 0.2).astype(float) for rounds in (4950, 5070)]
    runs = [{"arm": 0 * c, "reward": c, "regret": np.nan * c, "event": np.arange(len(c))} for c in clicks]
    with MadeUpSweep(tmp_path) as sweep:
        sweep.add("a", runs, "log", rounds=5000, data={"details": {"uniform_ctr": 0.1}})
    short, long = (update.history for update in finished(tmp_path))
    assert {row["round"] for row in short[:-1]} <= {row["round"] for row in long}
    assert short[-1].keys() == {"round", "reward", "value", "relative_ctr", "log/relative_ctr"}
    assert short[-1]["relative_ctr"] == pytest.approx(clicks[0].mean() / 0.1)

    payloads = Payloads(Folder(tmp_path))
    (pack,) = payloads.packs
    for played in (0, 99, 1234):
        so_far = {name: values[:played] for name, values in runs[0].items()}
        assert payloads.playing(pack, pack.runs[0], so_far).history == short[: played // 100]
