"""Whatever a user's code does with its settings or the global generators, a run is what it would be alone."""

import importlib
import random
import re
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sweeping import bits, records, succeeded

import bandit_sweep

LINEAR = "lam: 1.0\ndiscount: 1.0\n"
FILES = {
    "agent/habits": f"_target_: habits.Habits\n{LINEAR}alpha: 1.0\nhabit: plain\nafter: 0",
    "agent/fitting": "_target_: habits.Fitting\nalpha: 1.0",
    "agent/careless": f"_target_: habits.Careless\n{LINEAR}",
    "agent/dropping": "_target_: habits.Dropping",
    "env/weather": "_target_: habits.Weather",
}
TRIALS = ("agent=habits", "agent.alpha=0.1,0.8,4", "env=weather", "rounds=40")
LOG = {"env.features": ["x"], "env.arm": "arm", "env.reward": "click", "env.logging": "uniform"}


@pytest.fixture
def habits(lab, monkeypatch):
    for name, text in FILES.items():
        (lab / "conf" / name).parent.mkdir(exist_ok=True)
        (lab / "conf" / f"{name}.yaml").write_text(text)
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=150), "arm": rng.choice(["a", "b", "c"], 150)})
    log.assign(click=((log["x"] > 0) == (log["arm"] == "a")).astype(int)).to_csv(lab / "log.csv", index=False)
    monkeypatch.syspath_prepend(lab)
    yield importlib.import_module("bandit_sweep.config.imports").resolved("habits")
    del sys.modules["habits"]


def arms(folder):
    return bandit_sweep.load(folder).rounds.groupby("run", observed=True)["arm"].agg(tuple).to_dict()


def test_each_trial_plays_as_it_would_alone_and_plain_arithmetic_keeps_the_pack(sweep, lab, habits):
    names = [*habits.SHARED, *habits.APART, "built"]
    grid = (*TRIALS, f"agent.habit={','.join(names)}", "agent.after=20")
    together = succeeded(sweep(*grid))
    succeeded(sweep(*grid, "max_lanes=1", into="alone"))
    assert f"{3 * len(names)} runs in {len(names)} packs" in together.stdout
    assert arms(lab / "out") == arms(lab / "alone")
    for record in records(lab / "out").values():
        habit = record["settings"]["agent.habit"]
        assert len(record["lanes"]) == (3 if habit in habits.SHARED else 1), habit
    line = 1 + (lab / "habits.py").read_text().partition('"root"')[0].count("\n")
    assert re.search(rf"each value of agent.alpha apart.*habits.py, line {line}, needs it", together.stderr)


def test_only_the_refused_setting_is_played_apart_and_an_interruption_changes_nothing(sweep, lab, habits):
    grid = (*TRIALS, "agent.lam=1,3", "agent.after=20", "agent.habit=plain,root")
    succeeded(sweep(*grid, into="whole"))
    assert {len(record["lanes"]) for record in records(lab / "whole").values()} == {2, 6}
    for habit in ("plain", "root"):
        (lab / "stop").touch()
        assert sweep(*grid[:-1], f"agent.habit={habit}").wait().returncode == 143
        assert "restart" not in succeeded(sweep(*grid[:-1], f"agent.habit={habit}")).stderr
    assert bits(lab / "out") == bits(lab / "whole")


def test_settings_that_are_used_only_in_fitting_a_log_are_watched_too(sweep, lab, habits):
    grid = ("agent=fitting", "agent.alpha=-90,0,90", "env=logged", "env.path=log.csv")
    grid += tuple(f"{key}={value}" for key, value in LOG.items())
    assert "each value of agent.alpha apart" in succeeded(sweep(*grid)).stderr
    succeeded(sweep(*grid, "max_lanes=1", into="alone"))
    assert bits(lab / "out") == bits(lab / "alone")


def test_the_global_generators_follow_from_a_runs_seed(sweep, lab, habits):
    grid = ("agent=dropping,careless", "env=weather", "seed=0,1", "rounds=40")
    assert "careless plays each run apart" in succeeded(sweep(*grid, into="whole")).stderr
    for agent in ("dropping", "careless"):
        (lab / "stop").touch()
        assert sweep(f"agent={agent}", *grid[1:], "max_lanes=1").wait().returncode == 143
    succeeded(sweep(*grid, "hydra/launcher=local"))
    assert bits(lab / "out") == bits(lab / "whole")
    played = arms(lab / "out")
    assert len(set(played.values())) == 4
    here = bandit_sweep.run(habits.Dropping, habits.Weather, seed=[5, 1], rounds=40).rounds
    assert tuple(here["arm"][40:]) == next(one for run, one in played.items() if re.match("dr.*seed1", run))


def callers_numbers(between):
    random.seed(1), np.random.seed(1), torch.manual_seed(1)
    np.random.normal(), random.gauss(0, 1)  # Each keeps the second of a pair.
    between()
    return np.random.normal(size=3).tolist(), random.gauss(0, 1), torch.rand(()).item()


@pytest.mark.filterwarnings("ignore")  # So short a log says little.
@pytest.mark.parametrize("evaluation", ["offline", "replay"])
@pytest.mark.parametrize("name", ["Dropping", "Careless"])
def test_on_a_log_and_in_a_policy_too_and_the_callers_are_left_alone(lab, habits, name, evaluation):
    settings = LOG | {"env.path": lab / "log.csv", "env.evaluation": evaluation}
    settings |= {"agent.lam": 1.0, "agent.discount": 1.0} if name == "Careless" else {}
    rows, found = pd.DataFrame({"x": np.zeros(30)}), []

    def play(seeds):
        result = bandit_sweep.run(getattr(habits, name), "logged", seed=seeds, settings=settings)
        policy = result.policy(run := f"{name}-logged-seed1")
        policy.update(rows[:2], ["a", "b"], [1, 0])
        chosen, again = (policy.select(rows, seed=0)["arm"].tolist() for _ in range(2))
        assert chosen == again != policy.select(rows, seed=1)["arm"].tolist()
        assert policy.select(rows)["propensity"].isna().all()
        found.append((result.rounds[result.rounds["run"] == run]["arm"].tolist(), chosen))

    assert callers_numbers(lambda: play([0, 1])) == callers_numbers(lambda: None)
    play([1])
    assert found[0] == found[1]
