"""Each evaluation's record agrees with its real runs, whose names an agent cannot record under."""

from pathlib import Path

import numpy as np
import pytest

import bandit_sweep
from bandit_sweep.core.evaluations import EVALUATIONS, RESERVED_NAMES
from bandit_sweep.results.curves import curves_at
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.statuses import run_statuses

INPUTS = Path(__file__).with_name("version_2_inputs")
LOG = "env=logged env.path=log.csv env.arm=arm env.reward=click env.features=[age] env.logging=uniform"
SWEEPS = [
    "env=digits env.fitted_regret=true diagnostics=true rounds=20",
    "env=ranking env.path=rank.txt",
    f"{LOG} env.unit=age env.evaluation=replay,offline",
    f"{LOG} env.time=age env.evaluation=replay",
]


class Recorder(bandit_sweep.Agent):
    def __init__(self, name="own"):
        self.name = name

    def select(self, context):
        self.record(**{self.name: 0.5})
        return context.arms[0]

    def update(self, context, arm, reward): ...


@pytest.fixture(scope="module")
def used(command, tmp_path_factory):
    """By evaluation: the columns, totals and curves of runs of an agent that records nothing itself."""
    out = tmp_path_factory.mktemp("evaluations") / "out"
    common = ["agent=uniform", "wandb.mode=disabled", "report=false", f"hydra.sweep.dir={out}", "-m"]
    for line in SWEEPS:
        assert command(*line.split(), *common, cwd=INPUTS).returncode == 0
    results, names = bandit_sweep.load(out), {name: (set(), set(), set()) for name in EVALUATIONS}
    for run in run_statuses(Folder(out)):
        columns, totals, curves = names[run.description.evaluation.name]
        rounds = dict(results.rounds_of(run.name).items())
        columns.update(rounds)
        totals.update(results.record(run.name)["totals"])
        curves.update(curves_at(np.array([2, 4]), rounds, run.description))
        assert run.description.evaluation.main_curve(run.description.data) in curves
    return names


@pytest.mark.parametrize("name", EVALUATIONS)
def test_a_record_lists_the_columns_and_totals_of_its_runs(used, name):
    columns, totals, _ = used[name]
    assert columns == EVALUATIONS[name].columns.keys()
    assert totals == {"rounds", "reward", "regret", *EVALUATIONS[name].further_totals}


def test_record_refuses_every_name_that_a_run_uses(used):
    names = {"run", "round"}.union(*(part for parts in used.values() for part in parts)) - {"rounds"}
    assert names >= {"unit", "value", "weight", "direct", "shift", "logged_reward"}
    assert names == RESERVED_NAMES - {"healthy"}  # which a game keeps for itself
    for name in names:
        with pytest.raises(ValueError, match=f"have their own {name}"):
            Recorder().record(**{name: 0.5})


@pytest.mark.filterwarnings("ignore:.*too few to rank")
@pytest.mark.parametrize("name", ["prediction", "bonus", "propensity"])
def test_an_agent_keeps_the_names_that_only_agents_use(name):
    log = {
        "path": INPUTS / "log.csv",
        "arm": "arm",
        "reward": "click",
        "features": ["age"],
        "logging": "uniform",
        "evaluation": "replay",
    }
    settings = {f"env.{key}": value for key, value in log.items()} | {"agent.name": name, "diagnostics": True}
    assert set(bandit_sweep.run(Recorder, "logged", settings=settings).rounds[name]) == {0.5}
