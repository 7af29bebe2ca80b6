"""Agents that are written with the toolkit, outside the package."""

import importlib
import inspect
import re
import shlex
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from toys import AGENTS, CPU, KINDS, agent_of, assert_same_bits, config_of, game_of, played

import bandit_sweep
from bandit_sweep import toolkit
from bandit_sweep.config.paths import CONF
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.worker.lane_mixing import mixes_lanes

PAGE = (CONF.parent / "docs" / "toolkit.md").read_text()
PAPERS = [agent for agent in AGENTS if agent not in ("auto", "context_free", "vw")]


def copy_of(agent, folder, monkeypatch, edit=lambda source: source):
    kind, name = type(agent_of(agent)), f"{folder.name}_{agent}"
    (folder / f"{name}.py").write_text(edit(inspect.getsource(inspect.getmodule(kind))))
    monkeypatch.syspath_prepend(folder)
    return getattr(importlib.import_module(name), kind.__name__)


def clicks(rows=300):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=rows), "arm": rng.choice(["a", "b"], rows)})
    return log.assign(click=((log["x"] > 0) == (log["arm"] == "a")).astype(int))


def on_a_log(agent, evaluation, settings):
    keys = {"env.path": clicks(), "env.features": ["x"], "env.arm": "arm", "env.reward": "click"}
    keys |= {"env.logging": "uniform", "env.evaluation": evaluation}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # So short a log says little.
        return bandit_sweep.run(agent, "logged", settings=keys | settings, seed=[0, 1], device="cpu")


@pytest.mark.parametrize("agent", PAPERS)
def test_a_copy_of_a_papers_agent_plays_as_the_original(agent, tmp_path, monkeypatch):
    copy = played(
        agent, KINDS["shared"], {"agent._target_": copy_of(agent, tmp_path, monkeypatch)}, rounds=14
    )
    original = played(agent, KINDS["shared"], rounds=14)
    assert not copy.agent.is_built_in and copy.agent.backend == original.agent.backend
    assert_same_bits(copy, original)
    assert not mixes_lanes(config_of(agent), copy.problem, CPU)


MIXING = {
    "loss": lambda _, rows: (rows.f - rows.rewards + rows.rewards.mean()).square(),
    "scores": lambda self, contexts: (f := self.predict(contexts)) - f[0].flip(1),
    "observe": lambda self, x, arm, reward: self.params.index_fill_(1, arm[:, 0], 0),
}


@pytest.mark.parametrize("method", MIXING)
def test_an_agent_that_mixes_lanes_plays_each_run_as_it_would_alone(method):
    kind = toolkit.settings(type("Mixing", (toolkit.NeuralAgent,), {method: MIXING[method]}))
    options = {"env": "linear", "rounds": 20, "settings": {"update.initial_pulls": 0}}
    with pytest.warns(match="plays each run apart.*depend on the other runs"):
        together = bandit_sweep.run(kind, seed=[0, 1], **options).rounds
    assert together["arm"].tolist()[20:] == bandit_sweep.run(kind, seed=1, **options).rounds["arm"].tolist()


@pytest.mark.parametrize(
    ("old", "new", "skips"),
    [
        ("deviation)", "deviation)", True),
        ("(mean, self", "(-mean, self", False),
        ("@settings", "add_scaled = lambda mean, *_: -mean\n@settings", False),
        ("    def select", "    def best(self, *given): return super().best(*given)\n    def select", False),
    ],
)
def test_a_copy_of_linucb_has_replays_shortcut_until_its_rule_is_edited(
    tmp_path, monkeypatch, old, new, skips
):
    kind = copy_of("linucb", tmp_path, monkeypatch, lambda source: source.replace(old, new))
    agent = played("linucb", KINDS["per arm"], {"agent._target_": kind}, rounds=2).agent
    assert (agent.linear_bound() is not None) == skips


@toolkit.settings
class Counting(toolkit.LinearAgent):
    """Keeps, under a private name, what the base's bulk fit knows nothing of."""

    def start(self, problem, lanes):
        super().start(problem, lanes)
        self._paid = lanes.zeros(problem.arms, dtype=torch.float64)

    def select(self, contexts):
        return self.best(self.predict(contexts), contexts)

    def learn(self, x, arm, reward):
        super().learn(x, arm, reward)
        self._paid.scatter_add_(1, arm, reward)


def test_an_agents_own_state_is_fitted_to_a_log_and_saved_in_its_policy(tmp_path):
    result = on_a_log(Counting, "offline", {"agent.lam": 1.0, "agent.discount": 1.0})
    assert result.summary["value"].min() > 0.85
    result.policy(result.summary["run"].iloc[1]).save(tmp_path / "policy")
    agent = bandit_sweep.load_policy(tmp_path / "policy", trust=True)._agent
    assert agent._paid.tolist() == [clicks().groupby("arm")["click"].sum().tolist()]


@pytest.mark.parametrize("length", [2, 3])
def test_a_constant_that_is_taken_for_the_lanes_state_is_refused_by_name(length):
    """With as many numbers as there are lanes, each lane's policy would get one of them."""

    class Constant(Counting):
        def start(self, problem, lanes):
            super().start(problem, lanes)
            self.prior = torch.arange(length)

    result = on_a_log(Constant, "offline", {"agent.lam": 1.0, "agent.discount": 1.0})
    with pytest.raises(InputError, match=r"prior.* lanes on its first axis.*`rebuilt`"):
        result.policy(result.summary["run"].iloc[0])


def test_a_policy_of_a_users_class_needs_no_private_name_of_its_base(tmp_path, monkeypatch):
    """Those may change in any release."""
    kind = copy_of("neural_linear", tmp_path, monkeypatch)
    agent = played("neural_linear", KINDS["shared"], {"agent._target_": kind}, rounds=2).agent
    assert agent.export(0).keys() == played("neural_linear", KINDS["shared"], rounds=2).agent.export(0).keys()


@pytest.mark.parametrize(("line", "rounds"), [("", 10_000), ("HORIZON = lambda p: p.rounds", 20_000)])
def test_a_policy_makes_room_for_a_whole_horizon_only_if_its_class_may_read_it(
    tmp_path, monkeypatch, line, rounds
):
    kind = copy_of("npr", tmp_path, monkeypatch, lambda source: source + line)
    agent = game_of("npr", KINDS["shared"], {"agent._target_": kind}, rounds=20_000).agent
    assert agent.policy_problem(3).rounds == rounds


def test_run_takes_a_copys_yaml_file(tmp_path, monkeypatch):
    module, text = copy_of("npr", tmp_path, monkeypatch).__module__, (CONF / "agent" / "npr.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(text.replace("bandit_sweep.agents.npr", module))
    copy, original = (bandit_sweep.run(one, "linear", rounds=40) for one in (tmp_path / "mine.yaml", "npr"))
    assert copy.summary["agent"].item() == "mine" and copy.rounds["arm"].equals(original.rounds["arm"])
    with pytest.raises(InputError, match=r"agent=lost\.yaml cannot be read"):
        bandit_sweep.run("lost.yaml")


def test_a_newcomers_slips_are_named():
    class Undecorated(Counting):
        bonus: float

    class Unstarted(Counting):
        def start(self, problem, lanes): ...

    class Flat(Counting):
        def select(self, contexts):
            return self.best(self._paid, contexts)

    class Misspelt(toolkit.NeuralAgent):
        def row_weight(self, rows): ...

        def scores(self, contexts):
            return self.every_arm(contexts).f

    class Backward(toolkit.NeuralAgent):
        def observe(self, x, arm, reward):
            torch.nn.Parameter(x).sum().backward()

    with pytest.warns(match="did you mean row_weights"), pytest.raises(ValueError, match=r"shape \[2, 10\]"):
        bandit_sweep.run(Misspelt, seed=[0, 1])
    with pytest.raises(TypeError, match="autograd only within `loss`"):
        bandit_sweep.run(Backward)
    settings = {"agent.lam": 1.0, "agent.discount": 1.0}
    with pytest.raises(ValueError, match=r"Flat's scores have shape \[1, 10\], .* here \[1, 1, 10\]"):
        bandit_sweep.run(Flat, settings=settings)
    with pytest.raises(InputError, match=r"Undecorated has lam, discount\. Put @settings"):
        bandit_sweep.run(Undecorated, settings=settings | {"agent.bonus": 1.0})
    with pytest.raises(TypeError, match=r"Unstarted\.start should first call super"):
        bandit_sweep.run(Unstarted, settings=settings)


def follow(page, folder):
    """Saves a page's files, and returns the arguments of its commands."""
    for name, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return map(shlex.split, re.findall(r"^python -m bandit_sweep (.*)", page, re.MULTILINE))


def test_the_manuals_paper_is_tuned_in_one_pack_and_plays_as_the_built_in_agent(command, tmp_path):
    first, tuned = follow((CONF.parent / "docs" / "own-algorithm.md").read_text(), tmp_path)
    assert len((tmp_path / "ensemble.py").read_text().splitlines()) < 80
    for name, line in (
        ("first", first),
        ("tuned", [*tuned, "rounds=60", "seed=0,1", "agent=ensemble,ensemble_plus_plus"]),
    ):
        line = {word.partition("=")[0]: word for word in line}.values()  # A later key replaces an earlier.
        done = command("wandb.mode=disabled", "report=false", f"hydra.sweep.dir={name}", *line, cwd=tmp_path)
        assert done.returncode == 0 and "slower" not in done.stderr, done.stderr
    assert "48 runs in 2 packs" in done.stdout
    regrets = bandit_sweep.load(tmp_path / "first").summary["regret"]
    assert len(regrets) == 6 and regrets.max() < 240  # Uniform choice makes 270 mistakes.
    results = bandit_sweep.load(tmp_path / "tuned")
    arms = results.rounds.groupby("run", observed=True)["arm"].agg(tuple)
    mine, built_in = (arms[runs] for _, runs in results.summary.groupby("agent")["run"])
    assert len(set(mine)) > 12 and len(set(mine) - set(built_in)) < 4  # Rounding may turn a close choice.


def test_the_manuals_agent_runs_and_has_a_policy(command, tmp_path, monkeypatch):
    (line,) = follow(PAGE, tmp_path)
    done = command(*line, "wandb.mode=disabled", "report=false", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary = bandit_sweep.load(*(tmp_path / "multirun").glob("2*")).summary
    assert len(summary) == 6 and summary.query("agent == 'count_bonus'")["regret"].max() < 200

    monkeypatch.syspath_prepend(tmp_path)
    result = on_a_log(importlib.import_module("count_bonus").CountBonus, "offline", {"agent.alpha": 1.0})
    agent = result.policy(result.summary["run"].iloc[0])._agent
    assert agent.pulls.tolist() == [clicks()["arm"].value_counts().sort_index().tolist()]


def test_the_manual_names_all_that_is_public():
    assert [name for name in toolkit.__all__ if not re.search(rf"`{name}\b", PAGE)] == []
