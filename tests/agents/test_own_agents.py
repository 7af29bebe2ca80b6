"""Users' agents and networks: the documented example through the command, and the adapter's guarantees."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from toys import KINDS, column, config_of, game_of, played, resumed

import bandit_sweep
from bandit_sweep.config.build import build_agent
from bandit_sweep.config.lane_settings import lane_keys
from bandit_sweep.engine.replay import ReplayGame
from bandit_sweep.errors import InputError

QUIET = ["wandb.mode=disabled", "report=false", "hydra.sweep.dir=out"]
PAGE = (Path(__file__).parents[2] / "docs" / "own-agent.md").read_text()


@pytest.fixture
def example(tmp_path):
    for name, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.long
def test_the_documented_example_runs_from_outside_the_checkout_and_learns(example, command):
    [line] = re.findall(r"```sh\npython -m bandit_sweep (.*) -m\n", PAGE)
    result = command(*line.replace("'", "").split(), *QUIET, "-m", cwd=example)
    assert result.returncode == 0, result.stderr
    summary = bandit_sweep.load(example / "out").summary
    mine = summary[summary.agent == "boltzmann"]
    assert list(mine.status) == ["finished"] * 3 and mine.regret.mean() < 0.7 * 0.9 * 600

    notebook = (
        re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
        + "import sys; assert 'hydra' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", notebook], cwd=example, capture_output=True, text=True, check=True
    )
    assert float(printed.stdout.split()[0]) == pytest.approx(mine.regret.mean())


def test_a_borrowed_network_has_one_lane_and_so_its_settings_cannot_differ_in_a_pack():
    class Borrower(Averages):
        def __init__(self, network): ...

    assert lane_keys(build_agent(config_of(Borrower))) == set()


def test_a_users_module_is_found_through_its_target(tmp_path, command):
    (tmp_path / "conf" / "model").mkdir(parents=True)
    (tmp_path / "conf" / "model" / "affine.yaml").write_text("_target_: torch.nn.Linear\nbias: false\n")
    arguments = ["--config-dir", "conf", "model=affine", "rounds=20", *QUIET]
    refused = command(*arguments, "agent=npr,dropout", "-m", cwd=tmp_path)
    assert (
        refused.returncode != 0 and "needs model=mlp" in refused.stderr and "Traceback" not in refused.stderr
    )
    assert command(*arguments, "agent=npr,neural_linear", "-m", cwd=tmp_path).returncode == 0
    assert list(bandit_sweep.load(tmp_path / "out").summary.status) == ["finished"] * 2


class OwnGreedy(bandit_sweep.Agent):
    def __init__(self, network):
        self.network = network

    def select(self, context):
        return context.arms[self.network.predict(context)[context.arms].argmax()]

    def update(self, context, arm, reward):
        self.network.update(context, arm, reward)


class Averages(bandit_sweep.Agent):
    """Draws in both methods, and relies on a note that `select` leaves for `update`."""

    def __init__(self, problem, rng):
        self.rng, self.totals = rng, np.zeros((problem.arms, problem.features))

    def select(self, context):
        self.noted = context.x
        scores = [self.totals[arm] @ context.of(arm).ravel() + self.rng.normal() for arm in context.arms]
        return context.arms[np.argmax(scores)]

    def update(self, context, arm, reward):
        assert np.array_equal(self.noted, context.x)
        self.totals[arm] += (reward + self.rng.normal(0, 0.1)) * context.of(arm).ravel()

    def state_dict(self):
        return {"totals": self.totals}

    def load_state_dict(self, state):
        self.totals = state["totals"]


@pytest.mark.parametrize("env", KINDS.values(), ids=KINDS.keys())
def test_a_borrowed_network_competes_on_equal_terms(env):
    config = config_of("greedy", {"update.initial_pulls": 0})
    same = {f"{group}.{key}": value for group in ("model", "update") for key, value in config[group].items()}
    np.testing.assert_array_equal(column(played(OwnGreedy, env, same)), column(played("greedy", env, same)))


def test_a_borrowed_networks_features_and_gradients_fit_its_predictions():
    game = played(OwnGreedy, KINDS["shared"], {"model.width": 5})
    network = game.agent._networks[0]
    context = bandit_sweep.Context(np.ones(6, np.float32), np.arange(4), False)
    params = network._learner.params[0].numpy()
    np.testing.assert_allclose(network.gradients(context)[3, -6:-1], network.features(context)[3])
    np.testing.assert_allclose(
        network.features(context)[3] @ params[-6:-1] + params[-1], network.predict(context)[3], atol=1e-6
    )
    with pytest.raises(ValueError, match=r"shape \(9,\)"):
        network.predict(bandit_sweep.Context(np.ones(9, np.float32), np.arange(4), False))
    with pytest.raises(ValueError, match="arm 7"):
        network.update(bandit_sweep.Context(context.x, np.arange(9), False), 7, 1.0)


@pytest.mark.parametrize("kind", ["per arm with padding", "replay"])
def test_it_resumes_exactly(kind, click_log):
    def make_game():
        return game_of(Averages, KINDS.get(kind, click_log), rounds=40)

    np.testing.assert_array_equal(
        column(resumed(make_game, 17)), column(played(Averages, KINDS.get(kind, click_log), rounds=40))
    )
    assert make_game().agent.resumable and not build_agent(config_of(OwnGreedy)).resumable


def test_an_agent_may_train_with_autograd():
    class Descent(bandit_sweep.Agent):
        def __init__(self, problem):
            self.layer = torch.nn.Linear(problem.features, problem.arms, bias=False)
            torch.nn.init.zeros_(self.layer.weight)
            self.optimizer = torch.optim.SGD(self.layer.parameters(), lr=0.03)

        def select(self, context):
            return self.layer(torch.from_numpy(context.x)).argmax()

        def update(self, context, arm, reward):
            self.optimizer.zero_grad()
            ((self.layer(torch.from_numpy(context.x))[arm] - reward) ** 2).backward()
            self.optimizer.step()

    regret = column(played(Descent, KINDS["shared"], rounds=200), "regret")
    assert regret[:, 100:].mean() < 0.5 * regret[:, :20].mean()


def test_replays_chunk_size_changes_nothing(click_log):
    lanes = game_of(Averages, click_log).lanes
    games = [ReplayGame(build_agent(config_of(Averages)), click_log, lanes, 50, chunk) for chunk in (1, 13)]
    for game in games:
        game.play()
    np.testing.assert_array_equal(column(games[0], "event"), column(games[1], "event"))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda context: 4, "returned 4"),
        (lambda context: -1, "returned -1"),
        (lambda context: 1.0, "returned 1.0"),
        (lambda context: None, "returned None"),
        (lambda context: next(arm for arm in range(5) if arm not in context.arms), "arms on offer were"),
        (lambda context: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_an_illegal_arm_or_an_exception_fails_its_own_run_with_the_traceback(answer, cause):
    class Faulty(bandit_sweep.Agent):
        made = 0

        def __init__(self):
            self.faulty, Faulty.made = Faulty.made == 1, Faulty.made + 1

        def select(self, context):
            return answer(context) if self.faulty else context.arms[0]

        def update(self, context, arm, reward):
            context.x[:] = np.nan  # its own copy

    errors = [
        outcome.error for outcome in played(Faulty, KINDS["shared with a pool"], seeds=range(3)).outcomes()
    ]
    assert errors[0] is errors[2] is None and cause in errors[1] and "Traceback" in errors[1]


def test_run_gives_the_frames_of_the_command(tmp_path, command):
    arguments = (
        "agent=npr agent.sigma=0.2 seed=3,4 rounds=40 wandb.mode=disabled report=false hydra.sweep.dir=out -m"
    )
    assert command(*arguments.split(), cwd=tmp_path).returncode == 0
    stored = bandit_sweep.load(tmp_path / "out")
    direct = bandit_sweep.run("npr", seed=[3, 4], rounds=40, settings={"agent.sigma": 0.2})
    for one, other in ((direct.summary, stored.summary), (direct.rounds, stored.rounds)):
        assert list(one.columns) == list(other.columns)
        same = [name for name in one.columns if name not in ("run", "seconds")]
        pd.testing.assert_frame_equal(one[same], other[same], check_dtype=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agent": "nope"}, "agent=nope: should be one of .*linucb"),
        ({"agent": "npr", "settings": {"agent.sigmaa": 1}}, "agent.sigmaa=1: no such setting.*agent.sigma"),
        (
            {"agent": "npr", "settings": {"model.width": 0}},
            "model.width=0: should be greater than or equal to 1",
        ),
        (
            {"agent": "npr", "settings": {"update.lr": float("nan")}},
            "update.lr=nan: should be a finite number",
        ),
        ({"agent": "npr", "seed": -1}, "seed=-1"),
        ({"agent": "npr", "rounds": 0}, "rounds=0"),
        ({"agent": "npr", "device": "gpu"}, "device=gpu"),
        ({"agent": Averages, "settings": {"agent.extra": 1}}, "unexpected keyword argument 'extra'"),
        ({"agent": ["npr", "linucb"]}, "should be one of"),
        ({"agent": "npr", "model": torch.nn.Linear(2, 2)}, "should be the class Linear"),
        ({"agent": dict}, "subclass of bandit_sweep.Agent"),
    ],
)
def test_run_refuses_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        bandit_sweep.run(**arguments)


def test_run_takes_a_path_names_the_arms_and_warns_of_an_idle_setting(tmp_path):
    (tmp_path / "pets.csv").write_text("size,pet\n" + "1,cat\n5,dog\n" * 10)
    settings = {"env.path": tmp_path / "pets.csv", "env.label": "pet", "model.width": 4}
    with pytest.warns(UserWarning, match="model.width changes nothing"):
        assert bandit_sweep.run("linucb", "table", settings=settings).arm_names == ["cat", "dog"]
