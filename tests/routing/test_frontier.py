"""The frontier's figures, against independent calculations, and the manual's page."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from priced import ON_THE_COMMAND_LINE, game_of, prompts, table_of
from scipy.optimize import brentq, linprog
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from bandit_sweep.config.paths import CONF
from bandit_sweep.core.hulls import upper_hull
from bandit_sweep.core.spending import UNLIMITED
from bandit_sweep.engine.references import PENALTIES, _held_out
from benchmarks.routing import optimum

BUDGETS, WEIGHT = [2.0, 5.0, 12.0], 0.02


def best_mix(costs, rewards, budget):
    return -linprog(-np.array(rewards), [costs], [budget + 1e-12], [np.ones(len(costs))], [1]).fun


@pytest.mark.parametrize("seed", range(5))
def test_a_hull_is_the_best_mix_at_every_cost(seed):
    points = np.random.default_rng(seed).integers(6, size=(9, 2)).astype(float)
    hull = np.array(upper_hull(points.tolist()))
    for budget in np.linspace(points[:, 0].min(), 6, 7):
        assert np.interp(budget, *hull.T) == pytest.approx(best_mix(*points.T, budget), abs=1e-9)


def test_the_informed_router_is_a_cross_validated_ridge_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(3, 1, (95, 4))
    y, folds = x @ rng.normal(0, 0.2, (4, 2)) + rng.normal(size=(95, 2)), PredefinedSplit(np.arange(95) % 10)
    fits = [cross_val_predict(Ridge(one * 95 * x.var(0).mean()), x, y, cv=folds) for one in PENALTIES]
    np.testing.assert_allclose(_held_out(x, y), min(fits, key=lambda fit: np.square(fit - y).sum()))


def test_useless_features_give_the_informed_router_nothing(tmp_path):
    rng = np.random.default_rng(0)
    noise = {f"x{at}": rng.normal(size=500) for at in range(100)}
    frame = table_of((rng.random((500, 2)) < [0.4, 0.6]) * 1.0, np.tile([1.0, 2], (500, 1)), **noise)
    frame.to_csv(tmp_path / "noise.csv", index=False)
    game = game_of("uniform", tmp_path / "noise.csv", [UNLIMITED])
    game.play()
    found = game.outcomes()[0].findings["references"]
    assert (
        np.interp(1.5, *np.array(found["full_information"]).T)
        < np.interp(1.5, *np.array(found["blind_mix"]).T) + 0.03
    )


@pytest.fixture(scope="module")
def swept(command, tmp_path_factory):
    home = tmp_path_factory.mktemp("frontier")
    prompts(600).to_csv(home / "prompts.csv", index=False)
    keys = [*ON_THE_COMMAND_LINE, "env.path=prompts.csv", "agent=linucb,context_free", "seed=range(4)"]
    keys += ["hydra.sweep.dir=out", "-m"]
    command(f"env.cost_weight={WEIGHT}", "report=false", *keys, cwd=home)
    done = command(f"env.budget={','.join(map(str, BUDGETS))}", *keys, cwd=home)
    assert done.returncode == 0 and "AIQ" in done.stdout, done.stderr
    return home / "out"


def test_the_frontier_has_each_agent_and_reference_at_each_budget_and_weight(swept):
    frontier, runs = pd.read_csv(swept / "report/frontier.csv"), pd.read_csv(swept / "summary.csv")
    rewards, costs = (prompts(600).filter(like=name).to_numpy() for name in ("reward", "cost"))
    assert frontier["environment"].nunique() == 1 and not (swept / "report/leaderboard.csv").exists()
    models = frontier.query("kind == 'model'")[["reward", "cost"]]
    np.testing.assert_allclose(models.T, [rewards.mean(0), costs.mean(0)])
    for budget in BUDGETS:
        rows = frontier.query("budget == @budget").set_index("agent")
        own = runs.query("agent == 'linucb' and `env.budget` == @budget")[["reward", "cost"]] / 600
        np.testing.assert_allclose(rows.loc["linucb", ["reward", "cost"]].tolist(), own.mean())
        assert rows["reward_high"]["linucb"] == pytest.approx(
            own["reward"].mean() + 3.1824 * own["reward"].sem(), abs=1e-5
        )
        assert rows["reward"]["blind mix"] == pytest.approx(best_mix(costs.mean(0), rewards.mean(0), budget))
        assert rows["over_blind_mix"]["linucb"] == pytest.approx(
            own["reward"].mean() - rows["reward"]["blind mix"]
        )
        assert rows["reward"]["oracle"] == pytest.approx(optimum(rewards, costs, budget), abs=0.002)
        assert (
            rows["reward"]["blind mix"] + 0.03
            < rows["reward"]["full-information router"]
            < rows["reward"]["oracle"]
        )
    weighed = frontier.query("cost_weight > 0").set_index("agent").eval(f"reward - {WEIGHT} * cost")
    assert weighed["blind mix"] == pytest.approx((rewards - WEIGHT * costs).mean(0).max())
    assert weighed["oracle"] == pytest.approx((rewards - WEIGHT * costs).max(1).mean(), abs=0.001)
    assert "best single arm" in pd.read_csv(swept / "report/verdict.csv")["agent"].tolist()


@pytest.mark.parametrize("agent", ["linucb", "context_free", "blind mix"])
def test_aiq_and_the_saving_follow_from_the_points(swept, agent):
    frontier, found = (
        pd.read_csv(swept / "report" / name).set_index("agent") for name in ("frontier.csv", "aiq.csv")
    )
    models = frontier.query("kind == 'model'")
    points = models if agent == "blind mix" else pd.concat([models[:1], frontier.loc[agent]])
    (least, *_, most), best = models["cost"], models["reward"].max()

    def height(cost):
        return best_mix(points["cost"], points["reward"], cost)

    middles = least + (most - least) * (np.arange(100) + 0.5) / 100
    assert found["aiq"][agent] == pytest.approx(np.mean([*map(height, middles)]), abs=2e-4)
    for name, wanted in ("cost_saved", best - 1e-9), ("cost_saved_at_95", 0.95 * best):
        cost = brentq(lambda at: height(at) - wanted, least, most) if height(most) >= wanted else np.nan  # noqa: B023
        assert found[name][agent] == pytest.approx(1 - cost / most, abs=1e-5, nan_ok=True)


def test_an_agent_whose_budgets_all_bind_is_marked_and_a_style_names_the_models(command, swept, tmp_path):
    assert pd.read_csv(swept / "report/aiq.csv")["cut_short"].tolist()[1:] == [True, False, False, False]
    (tmp_path / "style.yaml").write_text("names: {reward_a: Small 8B}")
    done = command("report", swept, "--style", "style.yaml", "--into", "paper", cwd=tmp_path)
    assert "context_free *" in done.stdout and not done.stderr
    frontier = pd.read_csv(tmp_path / "paper/frontier.csv")
    assert "Small 8B" in frontier["agent"].tolist() and not (frontier["cost_high"] > frontier["budget"]).any()


@pytest.mark.long
def test_the_page_goes_from_a_table_of_prompts_to_a_saved_router(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (CONF.parent / "docs" / "routing.md").read_text().partition("\n## Costs")[0], {}
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(text, names)
        else:
            done = command(*shlex.split(text.replace("\\\n", ""))[3:], "wandb.mode=disabled", cwd=tmp_path)
            assert (done.returncode, "warning" in done.stdout + done.stderr) == (0, False), done.stderr
    assert names["chosen"]["arm"].tolist() == ["score_small", "score_large"]
    table = pd.read_csv("prompts.csv")
    is_large = names["router"].select(table)["arm"] == "score_large"
    assert 0.9 * 0.005 < table["cost_large"].where(is_large, table["cost_small"]).mean() < 1.05 * 0.005
    assert (
        pd.read_csv("routed/report/frontier.csv").query("agent == 'auto'")["over_blind_mix"] > 0.03
    ).sum() > 1
    assert Path("routed/report/frontier.pdf").exists()
