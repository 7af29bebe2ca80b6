"""`feedback.delay` and `feedback.batch`, and how they and `drift.every` reach a run."""

import numpy as np
import pytest
import torch
from policies.own_agents import Borrower
from toys import AGENTS, CPU, KINDS, Toy, assert_same_bits, column, game_of, played, resumed

import bandit_sweep
from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.errors import InputError

QUIET = ["wandb.mode=disabled", "report=false", "hydra.sweep.dir=out"]


def plain_linucb(env, seed, rounds, delay, batch, discount):
    """With alpha = 0.5 and lam = 2. It solves each regression from the rewards that it may know."""
    blocks = [*map(env.open(Lanes((seed,), CPU), rounds), range(-(-rounds // 128)))]
    x = np.array([b.contexts(i).x[0, 0].double().numpy() for b in blocks for i in range(b.means.shape[1])])
    rewards = np.concatenate([block.rewards[0] for block in blocks])
    ties, arms = generator(seed, "ties").random((rounds, env.arms)), []
    for t in range(rounds):
        known = np.arange(max(t // batch * batch - delay, 0))
        past, scores = np.array(arms, int)[known], []
        for arm in range(env.arms):
            rows, own = (x[known, past], x[t, arm]) if env.per_arm else (x[known], x[t])
            weights = discount ** known[::-1] * (env.per_arm | (past == arm))
            covariance = np.linalg.inv(2 * np.eye(len(own)) + rows.T * weights @ rows)
            mean = covariance @ (rows.T * weights @ rewards[known, past])
            scores.append(own @ mean + 0.5 * np.sqrt(own @ covariance @ own))
        arms.append(max(range(env.arms), key=lambda arm: (scores[arm], ties[t, arm])))
    return arms


@pytest.mark.parametrize("kind", ["shared", "per arm"])
@pytest.mark.parametrize(
    ("delay", "batch", "discount"), [(0, 1, 1), (1, 1, 1), (135, 1, 1), (0, 7, 1), (10, 4, 1), (3, 16, 0.95)]
)
def test_linucb_chooses_as_a_plain_loop_does(kind, delay, batch, discount):
    settings = {"agent.alpha": 0.5, "agent.lam": 2.0, "agent.discount": discount}
    game = played("linucb", KINDS[kind], settings, (4, 9), 170, conditions=Conditions(delay, batch))
    assert column(game)[1].tolist() == plain_linucb(KINDS[kind], 9, 170, delay, batch, discount)


class Tampered(Toy):
    """From round 6 on, its rewards are NaN, which no learner can see and stay healthy."""

    def open(self, lanes, rounds):
        block = super().open(lanes, rounds)(0)
        block.rewards[:, 6:] = torch.nan
        return lambda index: block


@pytest.mark.parametrize("agent", AGENTS)
def test_no_agent_sees_a_reward_early_and_each_resumes_with_rewards_in_flight(agent):
    cheap = {"update.steps": 1, "update.every": 1} | ({"agent.random_rounds": 2} if "tree" in agent else {})

    def make_game(env=KINDS["shared"]):
        return game_of(agent, env, cheap, rounds=26, conditions=Conditions(delay=9, batch=3))

    whole, tampered = make_game(), make_game(Tampered())
    whole.play(), tampered.play()
    for (columns, error, _), arms in zip(tampered.outcomes(), column(whole), strict=True):
        np.testing.assert_array_equal(columns["arm"][:18], arms[:18])  # round 6 arrives after round 17
        assert agent in ("uniform", "vw") or "not finite in round 18" in error
    assert (whole.round, whole.agent.round) == (26, 15)
    assert_same_bits(resumed(make_game, 16), whole)


@pytest.mark.parametrize("kind", ["shared", "per arm with padding"])
def test_rewards_in_flight_from_earlier_blocks_survive_a_checkpoint(kind):
    def make_game():
        conditions = Conditions(140, 6, drift_every=50 if kind == "shared" else None, diagnostics=True)
        return game_of("lints", KINDS[kind], rounds=420, conditions=conditions)

    whole = make_game()
    whole.play()
    assert_same_bits(resumed(make_game, 263), whole)


def test_the_arms_take_turns_until_the_first_rewards_have_arrived():
    game = played("greedy", KINDS["shared"], {"update.initial_pulls": 1}, conditions=Conditions(delay=20))
    turns = column(game)[:, :24].reshape(2, 6, 4)
    assert (np.sort(turns) == np.arange(4)).all() and (turns == turns[:, :1]).all()


def test_a_batch_is_stored_whole_and_then_gets_every_fit_that_fell_due(monkeypatch):
    settings = {"update.every": 2, "update.dense_rounds": 0}
    game, rows = game_of("greedy", KINDS["shared"], settings, rounds=12, conditions=Conditions(batch=5)), []
    monkeypatch.setattr(game.agent, "fit", lambda: rows.append(game.agent.history.count))
    game.play()
    assert rows == [5, 5, 10, 10, 10]


def test_vw_weighs_a_late_reward_by_the_chance_that_its_arm_had():
    game = played("vw", KINDS["shared"], {"agent.algorithm": "squarecb"}, conditions=Conditions(delay=6))
    labels = [line.split()[0] for lines in game.agent.examples[1] for line in lines if line.startswith("0:")]
    chances = [float(label.split(":")[2]) for label in labels]
    np.testing.assert_allclose(chances, column(game, "propensity")[1, :24], 1e-8)


def test_a_users_agent_is_asked_once_a_round_and_told_each_reward_with_its_own_context():
    calls, seen = [], []

    class Diary(bandit_sweep.Agent):
        def select(self, context):
            calls.append("s")
            seen.append(context.x)
            return len(seen) % 4

        def update(self, context, arm, reward):
            calls.append("u")
            t = calls.count("u") - 1
            assert (context.x == seen[t]).all() and arm == (t + 1) % 4
            self.record(told=reward)

    game = played(Diary, KINDS["shared"], seeds=[0], rounds=11, conditions=Conditions(delay=2, batch=5))
    assert "".join(calls) == "sssssuuusssssuuuuus"
    np.testing.assert_array_equal(column(game, "told")[0], [*column(game, "reward")[0, :8], *[np.nan] * 3])


def test_a_borrowed_network_takes_a_batch_as_a_built_in_agents_does():
    options = {"seeds": [3], "conditions": Conditions(delay=1, batch=4)}
    mine, theirs = (
        played(a, KINDS["shared"], {"update.initial_pulls": 0}, **options) for a in (Borrower, "greedy")
    )
    assert torch.equal(mine.agent._networks[0]._learner.params, theirs.agent.params)


def test_waiting_and_drifting_never_wait_for_the_device():
    conditions = Conditions(1, 2, drift_every=2, diagnostics=True)
    game = played(
        "neural_ucb", Toy(), {"update.steps": 1}, rounds=4, device=torch.device("meta"), conditions=conditions
    )
    assert (game.round, game.agent.round) == (4, 3)


def test_the_keys_are_swept_and_named_and_their_usual_values_change_nothing(command, tmp_path):
    common = ["agent=linucb", "env=wheel", "rounds=60", *QUIET]
    assert command(*common, "-m", cwd=tmp_path).returncode == 0
    [plain] = bandit_sweep.load(tmp_path / "out").summary.run
    result = command(
        *common, "feedback.delay=0,5", "feedback.batch=1", "drift.every=null,20", "-m", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    summary = bandit_sweep.load(tmp_path / "out").summary.fillna({"drift.every": 0})
    summary = summary.set_index(["feedback.delay", "drift.every"])
    assert summary.regret.nunique() == len(summary) == 4 and summary.run[0, 0] == plain
    same = bandit_sweep.run("linucb", "wheel", rounds=60, settings={"feedback.delay": 5, "drift.every": 2e1})
    assert same.summary.regret[0] == summary.regret[5, 20]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("feedback.delay", -1, "feedback.delay=-1: should be a whole number from 0"),
        ("feedback.delay", 1.5, "whole number from 0"),
        ("feedback.delay", None, "whole number from 0"),
        ("feedback.batch", 0, "whole number from 1"),
        ("drift.every", True, "whole number from 1"),
        ("drift.every", 10**30, "whole number from 1"),
        ("feedback.dely", 3, "did you mean feedback.delay"),
        ("drift", 100, "no such key.*drift.every"),
        ("diagnostics", "yes", "should be true or false"),
    ],
)
def test_a_bad_value_is_named(key, value, message):
    with pytest.raises(InputError, match=message):
        bandit_sweep.run("uniform", "wheel", rounds=5, settings={key: value})


@pytest.mark.parametrize("key", ["feedback.delay", "feedback.batch", "drift.every"])
def test_a_log_refuses_them_and_a_value_beyond_the_run_warns(key, click_log):
    log = {f"env.{name}": getattr(click_log, name) for name in ("path", "arm", "reward", "logging")}
    with pytest.raises(InputError, match=f"{key}=5: env=logged is a log"):
        bandit_sweep.run("linucb", "logged", settings=log | {"env.features": ["a"], key: 5})
    with pytest.warns(UserWarning, match=f"{key}=5.* with 5 rounds: no"):
        bandit_sweep.run("uniform", "wheel", rounds=5, settings={key: 5})
