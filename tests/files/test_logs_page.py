"""Runs docs/logs.md from top to bottom, and offline evaluation through the real command."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bandit_sweep
from benchmarks._made_up_logs import World

PAGE = (Path(__file__).parents[2] / "docs" / "logs.md").read_text()
SHOP, _, HILLSTROM = PAGE.partition("## A real experiment")
NUMBER = r"[+-]?\d+\.\d+"
LOG = "env=logged env.path=log.csv env.arm=arm env.reward=click env.propensity=chance wandb.mode=disabled"


def verdict_of(folder):
    return pd.read_csv(Path(folder) / "report" / "verdict.csv").set_index("agent")


def follow(page, command, folder):
    """Runs its blocks in order, and holds each quoted verdict to what was printed. Returns its names."""
    names, printed = {}, ""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(text, names)
        elif language == "sh":
            done = command(*shlex.split(text.replace("\\\n", ""))[3:], "wandb.mode=disabled", cwd=folder)
            assert (done.returncode, "warning" in done.stdout + done.stderr) == (0, False), done.stderr
            printed = done.stdout
        else:
            shown, said = " ".join(text.split()), re.search(r"^logged: .*", printed, re.MULTILINE)[0]
            assert re.sub(NUMBER, "", said).split(". ")[:2] == re.sub(NUMBER, "", shown).split(". ")[:2]
            numbers = [[*map(float, re.findall(NUMBER, words))][:5] for words in (said, shown)]
            assert numbers[0] == pytest.approx(numbers[1], abs=0.015)
    return names


@pytest.mark.long
def test_the_page_goes_from_a_log_to_a_policy_and_on_to_its_next_log(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = follow(SHOP, command, tmp_path)
    first, second = verdict_of("first"), verdict_of("second")
    assert first.loc["logging policy", "mean"] == pytest.approx(names["log"]["click"].mean())
    assert second.loc["logging policy", "mean"] == pytest.approx(names["next_log"]["click"].mean())
    rows, (shipped,) = names["visitors"](100_000), first.query("ship").itertuples()
    earned = names["clicks"](rows, names["policy"].select(rows)["arm"]).mean()
    assert shipped.low < earned < shipped.high
    assert second.loc["logging policy", "low"] > first.loc["logging policy", "high"]
    assert np.isfinite(pd.read_csv("first/summary.csv")[["value", "ips", "snips", "direct"]]).all(axis=None)


@pytest.mark.long
def test_the_page_goes_through_hillstroms_experiment(command, tmp_path, monkeypatch, real_data):
    monkeypatch.chdir(tmp_path)
    Path("hillstrom.csv").symlink_to(next((real_data / "hillstrom").glob("*.csv")))
    follow(HILLSTROM, command, tmp_path)
    customers = pd.read_csv("hillstrom.csv")
    for reward in ("visit", "spend"):
        (shipped,) = verdict_of(reward).query("ship").itertuples()
        assert shipped.Index == "best single arm"
        mailed = customers.groupby("segment")[reward].mean()["Mens E-Mail"]
        assert shipped.mean == pytest.approx(mailed, rel=0.01)
    assert set(bandit_sweep.load_policy("mailing.npz").select(customers)["arm"]) == {"Mens E-Mail"}


@pytest.mark.long
def test_tuning_on_one_seed_takes_the_best_trial_and_widens_its_interval(command, tmp_path):
    World().log(1_500).assign(mine=0).to_csv(tmp_path / "log.csv", index=False)
    keys = f"{LOG} env.features=[x0,x1,x2,x3] env.evaluation=offline env.proposed=mine hydra.sweep.dir=out -m"
    done = command("agent=linucb,proposed", "tune=true", *keys.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary, tuned = bandit_sweep.load(tmp_path / "out").summary, verdict_of(tmp_path / "out").iloc[0]
    trials = pd.read_csv(tmp_path / "out" / "report" / "trials.csv")
    best = trials.loc[trials["mean"].idxmax()]
    assert tuned["mean"] == pytest.approx(summary["value"].max())
    distinct = trials["mean"].nunique()  # alpha does not change a frozen policy
    widening = {2: 1.144, 3: 1.221, 4: 1.274}[distinct]  # z(0.025 / distinct) / z(0.025)
    assert tuned["high"] - tuned["low"] == pytest.approx(widening * (best["high"] - best["low"]), rel=1e-3)
    assert summary.loc[summary["value"].idxmax(), "agent"] == "linucb"
    kept = Path(re.search(r"to ship: (.*)", done.stdout)[1].strip()).parent.name
    assert summary.set_index("run").loc[kept, "value"] == summary["value"].max()


@pytest.mark.long
def test_a_network_that_learns_copies_by_heart_does_not_win_a_replay(command, tmp_path):
    world = World(signal=0, features=10, copies=8)
    world.log(3_200).to_csv(tmp_path / "log.csv", index=False)
    keys = f"{LOG} env.features=[{','.join(world.names)}] seed=range(5) hydra.sweep.dir=out -m"
    done = command("agent=uniform,neural_ucb", "env.evaluation=replay", *keys.split(), cwd=tmp_path)
    verdict = verdict_of(tmp_path / "out")
    assert verdict.loc["neural_ucb", "lift"] > 0.03 and not verdict["best"].any()
    assert "cannot tell, as the log would mislead: rows repeat" in done.stdout
