"""What a user's agent does in its own `fit`, or to its own settings, also holds on a log and in a policy."""

import numpy as np
import pandas as pd
import pytest
from toys import AGENTS, KINDS, agent_of, assert_same_bits, game_of, played, resumed

import bandit_sweep
from bandit_sweep.toolkit import InputError, NeuralAgent, NonNegative, settings

rng = np.random.default_rng(0)
LOG = pd.DataFrame({"x": rng.normal(size=200), "arm": rng.choice(["a", "b"], 200)})
LOG["paid"] = (LOG["arm"] == "a") * 1.0
KEYS = {"env.path": LOG, "env.features": ["x"], "env.arm": "arm", "env.reward": "paid"}
KEYS |= {"env.logging": "uniform", "model.width": 8, "update.lr": 0.02, "update.every": 1}
ASKED = pd.DataFrame({"x": [-0.5, 0.5]})

pytestmark = pytest.mark.filterwarnings("ignore:.*log")


@settings
class Contrary(NeuralAgent):
    def training_batch(self):
        batch = super().training_batch()
        return batch._replace(targets=1 - batch.targets)


@settings
class Waived(Contrary):
    plain_fit_suffices = True


@settings
class EditedAgain(Waived):
    def fit(self):
        super().fit()


@settings
class TurningInObserve(NeuralAgent):
    def start(self, problem, lanes):
        super().start(problem, lanes)
        self.turned = lanes.zeros(1)

    def observe(self, x, arm, reward):
        self.turned.lerp_(1 + 0 * self.turned, 0.2)

    def loss(self, rows):
        return (rows.f - rows.rewards.lerp(1 - rows.rewards, self.turned)).square()


@settings
class TurningByRound(NeuralAgent):
    def loss(self, rows):
        return (rows.f - rows.rewards.lerp(1 - rows.rewards, 1 - 1 / self.round)).square()


def policy_of(kind, **keys):
    result = bandit_sweep.run(kind, "logged", settings=KEYS | keys)
    return result.policy(result.summary["run"].item())


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr("bandit_sweep.toolkit.bulk.STEPS", (256, 256))


@pytest.mark.parametrize("kind", [Contrary, EditedAgain, TurningInObserve, TurningByRound, Waived])
def test_a_log_teaches_it_what_its_own_rule_would(kind):
    expected = [1, 0] if kind is Waived else [0, 1]
    assert policy_of(kind).predict(ASKED).to_numpy() == pytest.approx(np.array([expected] * 2), abs=0.15)


def test_a_policy_with_its_rows_goes_on_learning_by_its_own_fit(tmp_path):
    policy_of(Contrary, keep_rows=True).save(tmp_path / "policy", keep_rows=True)
    policy = bandit_sweep.load_policy(tmp_path / "policy", trust=True)
    policy.update(LOG[["x"]], LOG["arm"], 0 * LOG["paid"])
    assert policy.predict(ASKED).mean().tolist() == pytest.approx([0.5, 1], abs=0.2)


def test_without_its_rows_it_is_saved_and_chooses_but_refuses_to_learn(tmp_path):
    policy_of(Contrary).save(tmp_path / "policy")
    policy = bandit_sweep.load_policy(tmp_path / "policy", trust=True)
    with pytest.raises(InputError, match=r"need keep_rows.*plain_fit_suffices"):
        policy.update(LOG[["x"]], LOG["arm"], LOG["paid"])
    assert policy.select(ASKED)["arm"].tolist() == ["b", "b"]


def test_with_extras_too_it_is_saved_and_says_why_it_cannot_learn(tmp_path):
    @settings
    class WithExtras(Contrary):
        def row_extras(self, x, arms, rewards):
            return 1 + 0 * rewards

        def row_weights(self, rows):
            return rows.extras

    policy = policy_of(WithExtras, keep_rows=True)
    policy.save(tmp_path / "policy")
    with pytest.raises(InputError, match="no policy keeps their extras"):
        policy.update(LOG[["x"]], LOG["arm"], LOG["paid"])


@pytest.mark.parametrize("keeps", [1.0, 0.99, 0.9])
def test_a_policy_forgets_as_its_rows_weights_say(keeps):
    @settings
    class Fading(NeuralAgent):
        def row_weights(self, rows):
            return keeps**rows.ages

    policy, new = policy_of(Fading, **{"update.weight_decay": 0}), LOG[:100]
    before = policy.predict(LOG[["x"]])["a"].mean()
    policy.update(new[["x"]], new["arm"], 0 * new["paid"])
    weights = keeps ** np.arange(300)[::-1] * (np.r_[LOG["arm"], new["arm"]] == "a")
    expected = before * weights[:200].sum() / weights.sum()
    assert policy.predict(LOG[["x"]])["a"].mean() == pytest.approx(expected, abs=0.05)


def test_a_policy_of_a_scripts_class_leaves_its_parent_class_usable():
    @settings
    class Parent(NeuralAgent): ...

    @settings
    class Child(Parent): ...

    policy_of(Child)
    assert len(bandit_sweep.run(Parent, "wheel", rounds=3).summary) == 1


def test_every_built_in_network_is_fitted_to_a_log_in_bulk():
    agents = [agent for agent in map(agent_of, set(AGENTS) - {"vw"}) if isinstance(agent, NeuralAgent)]
    assert len(agents) > 10
    assert [type(agent).__name__ for agent in agents if agent._learns_in_its_own_way()] == []


@settings
class Annealing(NeuralAgent):
    bias: NonNegative

    def predict(self, contexts):
        return 0 * super().predict(contexts) + self.bias + self.training.lr

    def observe(self, x, arm, reward):
        self.bias *= 0.99
        self.training.lr *= 0.995


def test_a_resumed_run_has_its_annealed_settings():
    def game():
        return game_of(Annealing, KINDS["shared"], {"agent.bias": 1.0}, rounds=12)

    whole, again = game(), resumed(game, 7)
    whole.play()
    assert_same_bits(again, whole)
    assert again.agent.bias == pytest.approx(0.99**12)


def test_each_trial_of_a_pack_exports_its_own_annealed_setting():
    agent = played(Annealing, KINDS["shared"], [{"agent.bias": 1.0}, {"agent.bias": 2.0}], rounds=5).agent
    assert [agent.export(lane)["bias"] for lane in (0, 1)] == pytest.approx([0.99**5, 2 * 0.99**5])


def test_a_policy_has_its_annealed_settings_and_no_fold_changes_them(tmp_path):
    policy_of(Annealing, **{"agent.bias": 1.0}).save(tmp_path / "policy")
    predicted = bandit_sweep.load_policy(tmp_path / "policy", trust=True).predict(ASKED)
    assert predicted.to_numpy() == pytest.approx(np.full((2, 2), 0.99**200 + 0.02 * 0.995**200))
