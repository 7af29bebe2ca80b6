"""What may be tuned, and the doubts about how it was."""

import pytest

from bandit_sweep.report.analysis.fairness import tuning_warnings
from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.render.provenance import cautions


def tune(sweep, agent, regrets, **more):
    """`regrets` are by the value of agent.x."""
    for value, regret in regrets.items():
        sweep.add(agent, [regret, regret + 1], settings={"agent.x": value}, tuned=["agent.x"], **more)


def doubts(sweep):
    boards = Findings([sweep.path]).boards
    assert set(tuning_warnings(boards)) <= set(cautions(boards))
    return tuning_warnings(boards)


def test_unequal_budgets_are_named(sweep):
    with sweep:
        tune(sweep, "ours", {1: 9, 2: 1, 3: 9, 4: 9})
        tune(sweep, "theirs", {1: 9, 2: 5, 3: 9})
        sweep.add("plain", [7, 8], settings={"agent.x": 1})
    (doubt,) = doubts(sweep)
    assert "4 trials for ours (tuned), and 3 trials for theirs (tuned), and no tuning for plain." in doubt


def test_equal_budgets_pass_beside_uniform_play_and_an_agents_own_default(sweep):
    with sweep:
        for agent in ("ours", "theirs"):
            tune(sweep, agent, {1: 9, 2: 1, 3: 9})
        sweep.add("ours", [7, 8], settings={"agent.x": 5})
        sweep.add("uniform", [70, 80])
    assert doubts(sweep) == []


@pytest.mark.parametrize(
    ("regrets", "edge"),
    [
        ({1: 3, 2: 5, 3: 9}, "bottom of the values tried (1 to 3)"),
        ({1: 9, 2: 5, 3: 3}, "top of the values tried (1 to 3)"),
        ({x: abs(x - 28) for x in range(1, 31)}, "top of the values tried (1 to 30)"),
        ({x: abs(x - 27) for x in range(1, 31)}, None),
        ({1: 5, 2: 5, 3: 5}, None),
        ({0: 3, 2: 5, 3: 9}, None),
        ({1: 3, 2: 5}, None),
        ({"a": 3, "b": 5, "c": 9}, None),
    ],
)
def test_a_winner_on_the_edge_is_named(sweep, regrets, edge):
    with sweep:
        tune(sweep, "a", regrets)
    assert [f"agent.x is at the {edge}" in doubt for doubt in doubts(sweep)] == [True] * bool(edge)


def test_delay_and_drift_make_problems_of_their_own_and_are_never_tuned_away(command, tmp_path):
    tuning = [
        "agent=linucb",
        "tune=true",
        "agent.lam=1",
        "agent.discount=1",
        "env=linear",
        "rounds=40",
        "seed=0,1",
    ]
    swept = ["feedback.delay=10,0,3", "drift.every=null,${rounds}", "diagnostics=false,true", "-m"]
    done = command(*tuning, *swept, "report=false", "wandb.mode=disabled", f"hydra.sweep.dir={tmp_path}/out")
    assert done.returncode == 0, done.stderr
    boards = Findings([tmp_path / "out"]).boards
    labels = [
        f"linear (delay={delay}, drift.every={every})" for every in ("null", 40) for delay in (0, 3, 10)
    ]
    assert [board.label for board in boards] == labels
    for (cell,) in (board.cells for board in boards):
        assert cell.contender.tuned == ["agent.alpha"]
        assert [run.description.conditions.diagnostics for run in cell.runs.values()] == [True, True]
