"""What is pooled, what is compared, and what is declared."""

import shutil

import numpy as np
import pytest
from reporting import verdict_table

from bandit_sweep.report.analysis.suite import suite_of
from bandit_sweep.report.analysis.verdict import judge_folders
from bandit_sweep.report.render.provenance import cautions
from bandit_sweep.report.render.winners import winners_yaml
from benchmarks._made_up import FAILED, PENDING, MadeUpSweep

GOOD = [101, 109, 96, 104, 99]
BAD = [205, 201, 193, 212, 190]


def table(*sweeps):
    return verdict_table([sweep.path for sweep in sweeps]).set_index("agent").to_dict()


def boards(sweep):
    return [verdict.board for verdict in judge_folders([sweep.path])]


def tune(sweep, agent, by_setting, **more):
    for value, runs in by_setting.items():
        sweep.add(agent, runs, settings={"agent.x": value}, tuned=["agent.x"], **more)


def test_the_worked_example_names_its_method(sweep):
    with sweep:
        sweep.add("five", [100, 200, 300, 400, 500])
        sweep.add("one", [250])
    assert table(sweep)["toy"] == {
        "five": "300 ± 196 (5 of 5)",
        "one": "250 (1 of 1)",
        "verdict": "cannot tell",
    }
    assert "95% Student t interval" in verdict_table([sweep.path]).attrs["caption"]


def test_pairing_finds_a_small_steady_gain_among_noisy_seeds(sweep):
    noise = np.array([100, 900, 300, 700, 500])
    with sweep:
        sweep.add("worse", noise + np.array([10, 11, 9, 12, 10]))
        sweep.add("better", noise)
    assert table(sweep)["toy"]["verdict"] == "better is best"


def test_a_winner_must_beat_everyone(sweep):
    with sweep:
        sweep.add("a", GOOD)
        sweep.add("b", [100, 111, 99, 102, 101])
        sweep.add("c", BAD)
    (verdict,) = judge_folders([sweep.path])
    assert verdict.sentence == "cannot tell which is best. Not shown to be beaten: a; b."
    assert [pair.outcome for pair in verdict.comparisons] == ["cannot tell", "a is better", "b is better"]


def test_only_shared_seeds_are_paired(sweep):
    with sweep:
        sweep.add("a", dict(enumerate([1, 1, 1, 50, 61])))
        sweep.add("b", {3: 40, 4: 50, 5: 900})
        sweep.add("c", {8: 1000, 9: 1001})
    (verdict,) = judge_folders([sweep.path])
    shared, apart, _ = verdict.comparisons
    assert (shared.first.label, shared.seeds, shared.difference.mean) == ("b", 2, pytest.approx(-10.5))
    assert apart.outcome == "cannot tell (fewer than 2 shared seeds)"


@pytest.mark.parametrize("missing", [FAILED, PENDING])
def test_survivors_do_not_win(sweep, missing):
    regrets = [100, 103, 98, 101, 99, 102, 97, 400, 500, 600]
    with sweep:
        for env in ("toy", "other"):
            sweep.add("whole", regrets, env)
            sweep.add("copy", [*regrets[:7], missing, missing, missing], env)
    column = table(sweep)["toy"]
    assert column["copy"] == "100 ± 2† (7 of 10)"
    assert column["verdict"] == "no winner: incomplete"
    assert not judge_folders([sweep.path])[0].comparisons
    suite = suite_of(boards(sweep))
    assert suite is None if missing is PENDING else [rank.mean for rank in suite.ranks] == [1, 2]


def test_nobody_wins_by_a_rivals_absence(sweep):
    with sweep:
        sweep.add("a", GOOD)
        sweep.add("b", BAD)
        sweep.add("c", [PENDING] * 5)
    (verdict,) = judge_folders([sweep.path])
    assert verdict.winner is None
    assert [pair.outcome for pair in verdict.comparisons] == ["a is better"]
    assert table(sweep)["toy"]["c"] == "n/a (0 of 5)"


@pytest.mark.parametrize("tuned", [["agent.x"], []], ids=["tuned", "by hand"])
def test_50_meaningless_settings_do_not_beat_uniform(sweep, tuned):
    regrets = np.random.default_rng(0).binomial(1000, 0.9, (51, 5))
    with sweep:
        sweep.add("uniform", regrets[50])
        for setting in range(50):
            sweep.add("random", regrets[setting], settings={"agent.x": setting}, tuned=tuned, rounds=100)
    (verdict,) = judge_folders([sweep.path])
    assert len(verdict.board.cells) == (2 if tuned else 51)
    assert verdict.brief == "cannot tell"
    assert not any(pair.decided for pair in verdict.comparisons)


def test_a_tuned_agent_is_cross_fitted(sweep):
    with sweep:
        tune(sweep, "a", {0.1: [0, 50, 50], 1.0: [90, 40, 40]})
    (cell,) = boards(sweep)[0].cells
    assert cell.scores() == pytest.approx([90, 50, 50])
    assert cell.winner.settings["agent.x"] == 0.1
    assert table(sweep)["toy"]["a (tuned)"].endswith("(3 of 3; 2 trials)")


def test_tuning_on_one_seed_gives_a_setting_but_no_score(sweep):
    with sweep:
        tune(sweep, "a", {1: [5], 2: [3]})
    assert table(sweep)["toy"]["a (tuned)"] == "cross-fitting needs 2 seeds (2 trials)"
    assert "agent.x: [2]" in winners_yaml(boards(sweep))


@pytest.mark.parametrize(
    ("rival", "whole", "count"),
    [
        ([FAILED] * 5, True, "(5 of 5; 2 trials, 5 of 10 runs)"),  # never chosen
        (
            [FAILED, 1, 1, 1, 1],
            False,
            "(4 of 5; 2 trials, 9 of 10 runs)",
        ),  # chosen for seed 0, and failed there
        ([PENDING] * 5, False, "(5 of 5; 2 trials, 5 of 10 runs)"),  # may yet be chosen
    ],
)
def test_unfinished_trials(sweep, rival, whole, count):
    with sweep:
        tune(sweep, "a", {1: GOOD, 2: rival})
    assert boards(sweep)[0].cells[0].complete == whole
    assert table(sweep)["toy"]["a (tuned)"].endswith(count)
    assert (winners_yaml(boards(sweep)) is None) == (PENDING in rival)


def test_hand_swept_settings_get_rows_and_tuned_ones_do_not(sweep):
    with sweep:
        for width in (128, 16):
            for x in (1, 2):
                switched_on = {"agent.only_with_2": 5} if x == 2 else {}
                settings = {"model.width": width, "agent.x": x} | switched_on
                sweep.add("a", GOOD, settings=settings, tuned=["agent.x"])
    assert list(table(sweep)["toy"]) == ["a (width=16, tuned)", "a (width=128, tuned)", "verdict"]


def test_a_presets_name_stands_for_its_settings(sweep):
    with sweep:
        for model, width, bias in [("mlp", 16, True), ("ntk", 100, False)]:
            sweep.add("a", GOOD, settings={"model.width": width, "model.bias": bias}, model=model)
    assert list(table(sweep)["toy"])[:2] == ["a (model=mlp)", "a (model=ntk)"]


def test_an_environments_preferred_width_does_not_split_a_row(sweep):
    with sweep:
        sweep.add("a", GOOD, "small", {"model.width": 16})
        sweep.add("a", BAD, "large", {"model.width": 64})
    assert verdict_table([sweep.path])["agent"].tolist() == ["a"]


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        ({"rounds": 50}, ["toy (rounds=100)", "toy (rounds=50)"]),
        ({"settings": {"env.scale": "rows"}}, ["toy (scale=columns)", "toy (scale=rows)"]),
        ({"data": {"checksum": "other"}}, ["toy (data 1)", "toy (data 2)"]),
    ],
)
def test_one_name_for_two_problems_makes_two_columns(sweep, change, columns):
    usual = {"settings": {"env.scale": "columns"}}
    with sweep:
        sweep.add("a", GOOD, **usual)
        sweep.add("b", BAD, **usual | change)
    assert list(table(sweep)) == columns
    assert not any(verdict.comparisons for verdict in judge_folders([sweep.path]))


def test_runs_of_different_code_are_not_pooled(sweep):
    with sweep:
        sweep.add("a", {0: 1, 1: 2}, code="1" * 16)
        sweep.add("a", {2: 8, 3: 9}, code="2" * 16)
    assert list(table(sweep)["toy"])[:2] == ["a (code=11111111)", "a (code=22222222)"]
    assert "2 versions of the code" in " ".join(cautions(boards(sweep)))


def test_a_run_in_two_folders_counts_once(sweep, tmp_path):
    with sweep:
        sweep.add("a", [100, 200, FAILED])
    with MadeUpSweep(tmp_path / "more") as more:
        more.add("a", {1: 200, 2: 300, 3: 400, 4: 500})
    copy = shutil.copytree(more.path, tmp_path / "copy")
    assert table(sweep, more, more, MadeUpSweep(copy))["toy"] == {"a": "300 ± 196 (5 of 5)"}


def test_summaries_leave_out_what_would_mislead(sweep):
    with sweep:
        for env, best in {"hard": GOOD, "easy": [0] * 5, "third": GOOD}.items():
            sweep.add("a", best, env)
            sweep.add("b", BAD, env)
        sweep.add("visitor", [0.5] * 5, "third")
    study = suite_of(boards(sweep))
    assert study.left_out == ["visitor"]
    assert [board.label for board in study.ratios] == ["hard", "third"]
    assert [rank.mean for rank in study.summaries()["mean rank"]] == [1, 2]
    assert study.ratios[study.boards[0]].mean(1) == pytest.approx([1, np.mean(BAD) / np.mean(GOOD)])
