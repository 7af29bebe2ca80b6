"""What every agent in conf/agent must do, on every kind of context."""

import functools

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from toys import (
    AGENTS,
    CPU,
    KINDS,
    Toy,
    agent_of,
    assert_same_bits,
    column,
    config_of,
    game_of,
    played,
    resumed,
    tensors_in,
)

from bandit_sweep.agents.linucb import LinUCB
from bandit_sweep.config.build import used_settings
from bandit_sweep.config.keys import NOT_SETTINGS
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import new_game
from bandit_sweep.errors import InputError
from bandit_sweep.toolkit import NeuralAgent

BLIND = ("uniform", "context_free")  # They ignore the context, and have no settings.
LEARNERS = [agent for agent in AGENTS if agent not in BLIND]
NEURAL = [agent for agent in AGENTS if isinstance(agent_of(agent), NeuralAgent)]
NEVER_WAIT = [agent for agent in AGENTS if agent not in ("tree_ts", "tree_ucb", "vw")]
every_agent = pytest.mark.parametrize("agent", AGENTS)
every_kind = pytest.mark.parametrize("env", KINDS.values(), ids=KINDS.keys())


@functools.cache
def uniforms_regret(*toy):
    return column(played("uniform", Toy(*toy), seeds=(0, 1, 2), rounds=200), "regret").mean()


@pytest.mark.parametrize("agent", LEARNERS)
@pytest.mark.parametrize(
    "env",
    [pytest.param(env, id=kind, marks=[pytest.mark.long] * (not env.masked)) for kind, env in KINDS.items()],
)
def test_it_learns_and_plays_only_arms_on_offer(agent, env):
    if agent.startswith("tree_"):  # trees need thousands of rows to follow a slope across many features
        env = Toy(env.per_arm, env.masked, (1, 2, 1) if len(env.shape) > 1 else (2,))
    rounds = 400 if agent == "lmc_ts" else 200  # its noise is in every weight, and images have many
    regret = column(played(agent, env, seeds=(0, 1, 2), rounds=rounds), "regret")
    assert np.isfinite(regret).all() and regret.min() >= 0
    assert regret[:, -100:].mean() < 0.6 * uniforms_regret(env.per_arm, env.masked, env.shape)


@every_agent
@every_kind
def test_a_seed_plays_the_same_alone_and_in_a_pack(agent, env):
    """A wrong broadcast is silent where lanes, arms and features are equal in number, so try both."""
    problems = [(env, (5, 7))]
    if len(env.shape) == 1:  # for images, the square problem would be that of "shared" again
        problems.append((Toy(env.per_arm, env.masked, (4,)), (5, 7, 9, 11)))
    few_steps = {"update.every": 2, "update.steps": 2, "update.lr": 0.06}
    few_steps |= {"agent.ascent_steps": 2} if agent == "rofu" else {}
    for problem, seeds in problems:
        alone = played(agent, problem, few_steps, seeds=[7], rounds=20, dtype=torch.float64)
        together = played(agent, problem, few_steps, seeds=seeds, rounds=20, dtype=torch.float64)
        np.testing.assert_array_equal(column(together)[1], column(alone)[0])
        assert (column(together)[0] != column(alone)[0]).any()


@every_agent
@pytest.mark.parametrize("kind", ["shared", "per arm with padding", "replay"])
def test_stopping_between_two_fits_and_resuming_gives_the_same_bits(agent, kind, click_log):
    settings = {"update.every": 4} | ({"agent.memory": 10} if agent == "neural_linear_lm" else {})

    def make_game():
        return game_of(agent, KINDS.get(kind, click_log), settings, rounds=40)

    whole = make_game()
    whole.play()
    assert whole.round == 40
    assert_same_bits(resumed(make_game, 18), whole)


@every_agent
@every_kind
def test_select_changes_nothing_and_treats_each_event_alike(agent, env):
    game = played(agent, env, rounds=15, dtype=torch.float64)
    events = [env.open(game.lanes, 5)(0).contexts(step) for step in range(5)]
    mask = torch.cat([event.mask for event in events], 1) if env.masked else None
    game.agent.draw()
    before = tensors_in(game.agent.state_dict())
    together = game.agent.select(Contexts(torch.cat([event.x for event in events], 1), env.per_arm, mask))
    assert torch.equal(together.arms, torch.cat([game.agent.select(event).arms for event in events], 1))
    torch.testing.assert_close(tensors_in(game.agent.state_dict()), before, rtol=0, atol=0)


@every_agent
def test_padding_changes_no_choice(agent):
    env = KINDS["per arm"]
    game = played(agent, env, rounds=15)
    x = env.open(game.lanes, 1)(0).contexts(0).x
    for _ in range(10):
        game.agent.draw()
        padded = Contexts(
            x * torch.tensor([1, 1, 1, 50])[:, None], True, (torch.arange(4) < 3).expand(2, 1, 4)
        )
        assert torch.equal(
            game.agent.select(padded).arms, game.agent.select(Contexts(x[:, :, :3], True)).arms
        )


@every_agent
def test_the_first_pull_over_many_seeds_is_spread_evenly(agent):
    seeds = range(40 if agent == "vw" else 400)  # each lane of VW takes 10 ms to start
    first = column(played(agent, KINDS["shared"], {"agent.budget": 1} if "kernel" in agent else {}, seeds, 1))
    assert stats.chisquare(np.bincount(first[:, 0], minlength=4)).pvalue > 0.001


@pytest.mark.parametrize("agent", LEARNERS)
@pytest.mark.parametrize("kernels", [False, True])
def test_a_lane_that_turns_nan_fails_alone(agent, kernels):
    clean = played(agent, Toy(), seeds=(0, 1, 2), kernels=kernels).outcomes()
    outcomes = played(agent, Toy(poisoned=1), seeds=(0, 1, 2), kernels=kernels).outcomes()
    assert [outcome.error is None for outcome in outcomes] == [True, False, True]
    assert "not finite" in outcomes[1].error
    np.testing.assert_array_equal(outcomes[2].columns["arm"], clean[2].columns["arm"])


OTHER_WORDS = {
    "diagonal": "full", "fixed": "unknown", "rows": "arm_pulls", "disjoint": "heads", "fan_in": "uniform",
    "adam": "sgd", "zero": "initial", "squared": "clamped", "laplace": "gaussian",
    "regcb_disjoint": "bag",
}  # fmt: skip


def another_value(agent, key, value):
    if (agent, key) == ("param_noise", "agent.epsilon"):
        return 1e-9
    if agent.startswith("tree_") and key == "agent.lr":
        return 0.2
    if value == "log":
        return "squared"
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return (OTHER_WORDS | {new: old for old, new in OTHER_WORDS.items()})[value]
    if key in ("agent.keep", "agent.epsilon", "agent.discount"):
        return 0.5
    special = {
        "agent.option": 1,
        "agent.memory": 8,
        "agent.budget": 3,
        "agent.leaves": 2,
        "update.decay_growth": 0.01,
        "agent.matching_steps": 30,
        "update.clip": 0.01,
        "update.every": 5,
        "update.window": 6,
        "update.dense_rounds": 20,
    }
    return special.get(key) or (value + 1 if isinstance(value, int) else value * 8 + 0.3)


@every_agent
@pytest.mark.parametrize("kind", ["shared", "per arm"])
@pytest.mark.long
def test_a_setting_changes_play_exactly_if_it_counts_as_used(agent, kind):
    env, base = KINDS[kind], {"update.every": 2, "model.width": 6, "update.weight_decay": 0.01}
    if agent == "param_noise":  # its epsilon only steers the noise, by 1% a fit
        base["agent.sigma"] = 0.05
    if agent == "rofu":
        base["agent.ascent_steps"] = 2
    if agent in ("neural_ucb", "neural_ts", "ee_net"):  # Otherwise no arm is neglected in so few rounds.
        base["update.initial_pulls"] = 1

    def play(settings):
        """The arms, and one more round's scores, which show an effect too small to turn a choice."""
        game = played(agent, env, settings, seeds=range(1 if "tree" in agent else 6), rounds=40)
        with torch.inference_mode():
            game.agent.draw()
            scores = game.agent.select(env.open(game.lanes, 1)(0).contexts(0)).health
        return [outcome.columns["arm"].tolist() for outcome in game.outcomes()], scores.tolist()

    config, usual = config_of(agent, base), play(base)
    used = used_settings(config, agent_of(agent, base), env, env.problem(40))
    for group in ("agent", "model", "update"):
        now = {f"{group}.{name}": value for name, value in config[group].items() if name not in NOT_SETTINGS}
        if used.keys().isdisjoint(now):  # an agent without a network, say: one game tries the whole group
            assert play(base | {key: another_value(agent, key, now[key]) for key in now}) == usual, group
            continue
        for key, value in now.items():
            if env.per_arm and group != "agent" and key in used:
                continue  # the shared kind has shown that it reaches this agent
            changed = play(base | {key: another_value(agent, key, value)}) != usual
            assert changed == (key in used), key


@every_agent
def test_its_grid_names_settings_that_it_uses_and_has_a_dozen_points(agent):
    config, env = config_of(agent), KINDS["shared"]
    grid = config["agent"]["grid"]
    assert grid.keys() <= used_settings(config, agent_of(agent), env, env.problem(10)).keys()
    assert np.prod([len(values) for values in grid.values()]) == (1 if agent in BLIND else 12)


@pytest.mark.parametrize("agent", NEVER_WAIT)
@pytest.mark.parametrize("kind", ["shared", "per arm with padding"])
def test_a_live_round_never_waits_for_the_device(agent, kind):
    """`meta` tensors have no values, so asking for one, or mixing in a CPU tensor, raises."""
    settings = {"update.steps": 1, "update.initial_pulls": 0}
    if agent == "neural_linear_lm":
        settings |= {"agent.memory": 1, "agent.matching_steps": 1}
    game = played(agent, KINDS[kind], settings, rounds=2, device=torch.device("meta"))
    assert game.round == 2 and all(tensor.is_meta for tensor in tensors_in(game.state_dict()).values())


@pytest.mark.parametrize("agent", NEURAL)
def test_a_network_that_is_never_fitted_warns(agent):
    problem = KINDS["shared"].problem(100)
    assert (
        "never fitted"
        in agent_of(agent, {"update.every": 200, "update.dense_rounds": 0}).warnings(problem)[0]
    )
    assert not agent_of(agent, {"update.every": 50}).warnings(problem)


class Normalised(nn.Module):
    def __init__(self, in_features, out_features, squash=False):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(in_features, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, out_features)
        )
        self.squash = squash

    def forward(self, x):
        return self.layers(x).tanh() if self.squash else self.layers(x)


@pytest.mark.parametrize("agent", ["neural_ts", "ensemble_plus_plus"])
def test_a_users_module_never_waits_for_the_device(agent):
    def dropping(in_features, out_features):
        return nn.Sequential(nn.Dropout(0.2), Normalised(in_features, out_features))

    game = played(agent, KINDS["shared"], rounds=2, model=dropping, device=torch.device("meta"))
    assert game.round == 2 and game.agent.params.is_meta


@pytest.mark.parametrize("agent", NEURAL)
@pytest.mark.parametrize(
    ("kind", "presets"),
    [
        ("per arm with padding", {"model": Normalised}),
        ("shared", {"model": Normalised}),
        ("shared", {"model": "ntk"}),
        ("shared", {"model": "riquelme", "update": "riquelme"}),
    ],
)
def test_it_plays_and_resumes_with_any_network(agent, kind, presets):
    def make_game():
        return game_of(agent, KINDS[kind], {"update.steps": 1, "update.every": 2}, rounds=5, **presets)

    if agent == "dropout" and presets["model"] is Normalised:
        with pytest.raises(InputError, match="needs model=mlp"):
            make_game()
        return
    whole = make_game()
    start = whole.agent.params.clone()
    whole.play()
    assert column(whole).shape == (2, 5) and not torch.equal(whole.agent.params, start)
    assert_same_bits(resumed(make_game, 3), whole)


@pytest.mark.parametrize("agent", ["neural_linear", "neural_linear_lm", "neural_linucb"])
def test_last_layer_agents_refuse_a_module_without_a_linear_output(agent):
    with pytest.raises(InputError, match="last hidden layer"):
        game_of(agent, KINDS["shared"], {"model.squash": True}, model=Normalised)


@every_agent
def test_it_outlasts_replays_estimate_of_the_horizon(agent):
    game = game_of(agent, KINDS["shared"], rounds=20)
    game.agent.start(KINDS["shared"].problem(3), game.lanes)
    game.play()
    np.testing.assert_array_equal(column(game), column(played(agent, KINDS["shared"], rounds=20)))


@pytest.mark.parametrize("value", [[1], {"a": 1}, np.zeros(2), np.float64(1), (torch.zeros(1),), object()])
def test_saved_state_refuses_what_it_cannot_keep(value):
    game = played("greedy", KINDS["shared"], rounds=2)
    game.agent.history.extra = value
    with pytest.raises(TypeError, match=r"History\.extra is a"):
        game.state_dict()


def test_replay_skips_by_linucbs_rule_only_for_an_agent_that_follows_it():
    class Contrary(LinUCB):
        def select(self, contexts):
            return self.best(-self.ridge.predict(self.ridge.mean, contexts), contexts)

    agents = [kind(alpha=1, lam=1, discount=1) for kind in (LinUCB, Contrary)]
    games = [new_game(agent, Toy(), Lanes((0,), CPU), 2) for agent in agents]
    assert [game.agent.linear_bound() is None for game in games] == [False, True]
