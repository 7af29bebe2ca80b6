"""Runs that differ only in real-valued settings share a pack, and each is still its own run."""

import shutil

import numpy as np
import pytest
from sweeping import bits, records, succeeded

import bandit_sweep
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan_file import read_plans


@pytest.mark.parametrize(
    ("arguments", "planned"),
    [
        ("agent=neural_ucb tune=true", "12 runs in 1 pack"),
        ("agent=neural_ucb tune=true seed=range(10)", "120 runs in 4 packs"),
        ("agent=neural_ucb tune=true model.width=8,16 update.steps=1,2", "48 runs in 4 packs"),
        ("agent=linucb agent.alpha=1,2 env=linear env.arms=2,3 rounds=5,6", "8 runs in 4 packs"),
        ("agent=greedy update.clip=null,0.1,1", "3 runs in 2 packs"),
        ("agent=counter agent.offset=0,1", "2 runs in 2 packs"),
    ],
)
def test_only_what_lanes_cannot_differ_in_needs_another_pack(sweep, arguments, planned):
    assert planned in succeeded(sweep(*arguments.split(), "dry_run=true")).stdout


def test_each_point_of_a_grid_plays_as_it_would_alone_and_fails_alone(sweep, lab):
    fixed = {"update.lr": 0.01, "model.width": 8}
    grid = ("agent.gamma=3,0,0.1", "update.lr=1e30,0.01", "model.width=8", "seed=0,1", "rounds=40")
    result = sweep("agent=neural_ucb", "env=linear", *grid).wait()
    assert "12 runs in 1 pack" in result.stdout
    loaded = bandit_sweep.load(lab / "out")
    assert (loaded.summary["status"] == "failed").tolist() == (loaded.summary["update.lr"] > 1).tolist()
    played = set()
    for name, record in records(lab / "out").items():
        settings = fixed | {"agent.gamma": record["settings"]["agent.gamma"]}
        alone = bandit_sweep.run("neural_ucb", "linear", seed=record["seed"], rounds=40, settings=settings)
        arms = loaded.rounds.query("run == @name")["arm"].to_numpy()
        np.testing.assert_array_equal(arms, alone.rounds["arm"], err_msg=name)
        played.add(tuple(arms))
    assert len(played) == 6


def test_a_pack_keeps_its_members_when_a_later_command_asks_for_some_and_the_file_has_moved(sweep, lab):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    (lab / "old.csv").write_text("a,b,y\n" + "".join(f"{a},{b},{a > b}\n" for a, b in rows))
    table = ("agent=lints", "env=table", "env.label=y")
    succeeded(sweep(*table, "env.path=old.csv", "agent.lam=1,2,3"))
    before = bits(lab / "out")
    shutil.rmtree(lab / "out" / "runs")
    (lab / "old.csv").rename(lab / "new.csv")
    succeeded(sweep(*table, "env.path=new.csv", "agent.lam=3,4,5"))
    assert "; 1 played before" in succeeded(sweep(*table, "env.path=new.csv", "agent.lam=1")).stdout
    assert before.items() < bits(lab / "out").items()
    packs = read_plans(Folder(lab / "out"))[1].packs
    assert [[run.description.settings["agent.lam"] for run in p.runs] for p in packs] == [[1, 2, 3], [4, 5]]
