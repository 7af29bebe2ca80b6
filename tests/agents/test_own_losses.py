"""Agents with their own loss, weights, outputs and parameters, and Ensemble++."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from toys import KINDS, assert_same_bits, column, game_of, played, resumed, taught_on

import bandit_sweep
from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.models.own_loss.network import rewinder
from bandit_sweep.toolkit import NeuralAgent, NonNegative, settings

WIDTH = 7
SMALL = {"model.width": WIDTH, "model.hidden_layers": 1, "update.batch_size": 5, "update.initial_pulls": 1}


class Smooth(nn.Module):
    def __init__(self, in_features, out_features, width, hidden_layers):
        super().__init__()
        self.first, self.last = nn.Linear(in_features, width), nn.Linear(width, out_features)

    def forward(self, x):
        return self.last(self.first(x).tanh())


class TwoHeads(Smooth):
    def __init__(self, in_features, out_features, width, hidden_layers):
        super().__init__(in_features, out_features, width, hidden_layers)
        self.second = nn.Linear(width, out_features)

    def forward(self, x):
        hidden = self.first(x).tanh()
        return self.last(hidden), self.second(hidden)


def by_hand(model, params, x, outputs):
    """Every output's f, and the hidden layer. The built-in network keeps a bias after its weights."""
    if model == "mlp":
        first, last = params.split([(len(x) + 1) * WIDTH, outputs * (WIDTH + 1)])
        h = (x @ first.view(-1, WIDTH)[:-1] + first[-WIDTH:]).relu()
        return last.view(outputs, -1)[:, :-1] @ h + last.view(outputs, -1)[:, -1], h
    first, bias, last, last_bias = params.split([len(x) * WIDTH, WIDTH, outputs * WIDTH, outputs])
    h = (first.view(WIDTH, -1) @ x + bias).tanh()
    return last.view(outputs, -1) @ h + last_bias, h


def is_compiled(agent):
    return agent._compiled_loss.assumed not in ("", "by autograd")


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize(("model", "kind"), [("mlp", "shared"), ("mlp", "per arm"), (Smooth, "shared")])
def test_ensemble_plus_plus_has_its_papers_loss_and_scores(model, kind, kernels):
    a, b, sigma = 0.7, 0.4, 0.3
    scales = {"agent.head_scale": a, "agent.prior_scale": b, "agent.sigma": sigma, "agent.indices": 3}
    agent = played("ensemble_plus_plus", KINDS[kind], SMALL | scales, model=model, kernels=kernels).agent
    batch, rewind = agent.draw_batches(1), rewinder(agent)
    found = agent.network.gradient(agent.params, batch, step=0)
    rewind()
    indices, z, outputs = agent.on_the_sphere(3), agent._extras.values, agent.network.outputs
    agent.draw()
    contexts = Contexts(torch.randn(2, 1, *[4] * (kind == "per arm"), 6), kind == "per arm")
    assert not kernels or is_compiled(agent)
    assert agent.learnt["head"].abs().mean() > 0.01
    for unit_vectors in indices, z[:, :30], agent.prior:
        torch.testing.assert_close(unit_vectors.norm(dim=-1), torch.ones(unit_vectors.shape[:-1]))

    for lane in range(2):
        params = agent.params[lane].clone().requires_grad_()

        def f(x, arm, u, lane=lane, params=params):
            head = params[: outputs * WIDTH * 8].view(outputs, WIDTH, 8)
            means, h = by_hand(model, params[head.numel() :], x.clone(), outputs)
            return means[arm] + h.detach() @ (a * head[arm] + b * agent.prior[lane, arm]) @ u.clone()

        rows = zip(batch.rows[lane].tolist(), batch.arms[lane].tolist(), strict=True)
        misses = [
            agent.history.rewards[lane, row]
            + sigma * z[lane, row] @ u
            - f(batch.x[lane, row], arm % outputs, u)
            for row, arm in rows
            for u in indices[lane]
        ]
        (expected,) = torch.autograd.grad(torch.stack(misses).square().mean(), params)
        torch.testing.assert_close(found[lane], expected, rtol=1e-4, atol=1e-5)
        arms, u = contexts.x[lane, 0].expand(4, -1), agent._index[lane].flatten()
        scores = torch.stack([f(x, arm % outputs, u) for arm, x in enumerate(arms)])
        torch.testing.assert_close(agent.scores(contexts)[lane, 0], scores.detach())


@settings
class Gaussian(NeuralAgent):
    """Fits each reward's mean and log variance."""

    def outputs_per_arm(self):
        return 2

    def loss(self, rows):
        log_variance = rows.outputs[..., 1]
        return (rows.f - rows.rewards).square() / log_variance.exp() + log_variance


@settings
class Quantile(NeuralAgent):
    """Beside the default loss, it learns each arm's median and ninth decile of the rewards."""

    def further_parameters(self):
        return {"quantiles": self.lanes.zeros(self.problem.arms, 1, 2)}

    def loss(self, rows):
        ones = torch.ones_like(rows.f)[..., None]
        misses = rows.rewards[..., None] - rows.by_arm(ones, self.learnt["quantiles"])
        return super().loss(rows) + (misses * (torch.tensor([0.5, 0.9]) - 1.0 * (misses < 0))).sum(2)


@settings
class Weighted(NeuralAgent):
    """A row counts for less as it ages, and for a number of its own."""

    fading: NonNegative

    def row_extras(self, x, arms, rewards):
        return 1 + x[..., 0].abs() + arms

    def row_weights(self, rows):
        return rows.extras * (-self.fading * rows.ages).exp()


@settings
class Cooling(NeuralAgent):
    """Its loss reads a number that changes."""

    def loss(self, rows):
        return (rows.f - rows.rewards - 1 / self.round).square()


@settings
class AllArms(NeuralAgent):
    """It takes the played arm's f from a pass of its own."""

    def loss(self, rows):
        f = self.network.predict(self.params, Contexts(rows.x, False))
        return (f.gather(2, rows.arms[..., None])[..., 0] - rows.rewards).square()


OWN = {Gaussian: {}, Quantile: {}, Weighted: {"agent.fading": 0.1}, Cooling: {}}
rng = np.random.default_rng(0)
X, ARMS = rng.normal(size=(600, 2)), rng.integers(4, size=600)
Y = ARMS / 4 + rng.normal(size=600) * (1 + ARMS) / 4
CALM = {"update.batch_size": 256, "update.lr_decay": 0.01, "update.steps": 2, "update.weight_decay": 0.0}


def test_a_further_output_learns_each_arms_variance():
    agent = taught_on(Gaussian, SMALL | CALM, 0 * X, Y, ARMS)
    outputs = agent.every_arm(Contexts(torch.zeros(1, 1, 2), False)).outputs[0]
    for arm, (mean, log_variance) in enumerate(outputs.tolist()):
        own = Y[arm == ARMS]
        assert (mean, np.exp(log_variance / 2)) == pytest.approx((own.mean(), own.std()), abs=0.06)


def test_further_parameters_are_learnt():
    found = taught_on(Quantile, SMALL | CALM, X, Y, ARMS).learnt["quantiles"][0, :, 0]
    np.testing.assert_allclose(
        found, [np.quantile(Y[arm == ARMS], [0.5, 0.9]) for arm in range(4)], atol=0.12
    )


def test_a_modules_own_second_head_is_the_second_output():
    agent = played(Gaussian, KINDS["shared"], SMALL, model=TwoHeads).agent
    module, x = TwoHeads(6, 4, WIDTH, 1), torch.randn(2, 3, 6)
    nn.utils.vector_to_parameters(agent.params[1].clone(), module.parameters())
    found = agent.every_arm(Contexts(x, False)).outputs[1].view(3, 4, 2)
    torch.testing.assert_close(found, torch.stack(module(x[1]), 2).detach())
    assert not agent.learnt and is_compiled(agent)


def test_a_module_with_batch_norm_is_fitted_to_all_rows_from_the_first():
    def normalised(in_features, out_features):
        return nn.Sequential(nn.BatchNorm1d(in_features), nn.Linear(in_features, out_features))

    game = played("greedy", KINDS["shared"], {"update.batch_size": None}, rounds=3, model=normalised)
    assert [outcome.error for outcome in game.outcomes()] == [None, None]


@pytest.mark.parametrize("window", [None, 8])
def test_a_rows_weight_follows_from_its_own_extras_and_age(window):
    keys = SMALL | OWN[Weighted] | {"update.window": window, "update.loss": "squared"}
    agent = taught_on(Weighted, keys, X[:21], Y[:21], ARMS[:21])
    batch, params, total = agent.draw_batches(3), agent.params[0].clone().requires_grad_(), 0
    for x in batch.inputs()[0]:
        row = np.abs(X[:21] - x.numpy()).sum(1).argmin()
        weight = (1 + abs(X[row, 0]) + ARMS[row]) * np.exp(-0.1 * (20 - row))
        total += weight * (by_hand("mlp", params, x.clone(), 4)[0][ARMS[row]] - Y[row]) ** 2 / 2 / 15
    found = agent.network.gradient(agent.params, batch)[0]
    torch.testing.assert_close(found, torch.autograd.grad(total, params)[0], rtol=1e-4, atol=1e-6)


@settings
class Conservative(NeuralAgent):
    """Its loss reaches beyond its rows: to every arm, the hidden layer, the weights and a target network."""

    def further_parameters(self):
        return {"offset": self.lanes.zeros(1) + 0.2}

    def start(self, problem, lanes):
        super().start(problem, lanes)
        self.target = 2 * self.params

    def loss(self, rows):
        contexts = Contexts(rows.x, False)
        every_arm, f = self.every_arm(contexts), self.network.predict(self.params, contexts)
        units = every_arm.hidden.view(*f.shape, -1).mean((2, 3))
        fixed = self.network.predict(self.target, contexts) + self.network.predict(
            self.params.detach(), contexts
        )
        size = self.params.abs().mean(1, keepdim=True) * self.learnt["offset"]
        return (
            (f * fixed).logsumexp(2) + units * every_arm.f.view_as(f)[..., 0] + size + rows.f * rows.rewards
        )


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize("model", ["mlp", Smooth])
def test_a_loss_is_followed_through_the_parameters_and_further_passes(model, kernels):
    agent = played(Conservative, KINDS["shared"], SMALL, rounds=3, model=model, kernels=kernels).agent
    batch = agent.draw_batches(1)
    found = agent.network.gradient(agent.params, batch, step=0)
    for lane in range(2):
        params, total = agent.params[lane].clone().requires_grad_(), 0
        for x, arm, reward in zip(batch.inputs()[lane], batch.arms[lane], batch.targets[lane], strict=True):
            f, h = by_hand(model, params[1:], x.clone(), 4)
            fixed = by_hand(model, agent.target[lane, 1:], x.clone(), 4)[0] + f.detach()
            total += (f * fixed).logsumexp(0) + h.mean() * f[0] + params.abs().mean() * params[0]
            total += f[int(arm)] * float(reward)
        torch.testing.assert_close(
            found[lane], torch.autograd.grad(total / 5, params)[0], rtol=1e-4, atol=1e-6
        )


@pytest.mark.parametrize("model", ["mlp", Smooth])
def test_a_loss_may_leave_out_the_rows_own_outputs(model):
    @settings
    class Lasso(NeuralAgent):
        def loss(self, rows):
            return self.params.abs().sum(1, keepdim=True) + 0 * rows.rewards

    agent = played(Lasso, KINDS["shared"], SMALL, rounds=2, model=model).agent
    assert agent.network.gradient(agent.params, agent.draw_batches(1)).equal(agent.params.sign())


@pytest.mark.parametrize("offline", [False, True])
def test_a_view_of_the_parameters_that_was_kept_is_refused_as_it_would_never_be_trained(offline):
    @settings
    class Kept(Quantile):
        def start(self, problem, lanes):
            super().start(problem, lanes)
            self.median = self.learnt["quantiles"][:, 0, 0, :1]

        def loss(self, rows):
            return (rows.f + self.median - rows.rewards).square()

    with pytest.raises(ValueError, match=r"kept from earlier.*self\.learnt"), torch.inference_mode(offline):
        played(Kept, KINDS["shared"], SMALL, rounds=2)


@pytest.mark.parametrize("kind", OWN)
def test_a_compiled_loss_trains_as_autograd_does_and_resumes_with_the_same_bits(kind):
    def game(kernels=True):
        late = Conditions(delay=2, batch=3)
        return game_of(kind, KINDS["shared"], SMALL | OWN[kind], rounds=14, conditions=late, kernels=kernels)

    compiled, plain = game(), game(kernels=False)
    compiled.play()
    plain.play()
    assert is_compiled(compiled.agent) == (kind is not Cooling)
    assert (column(compiled) == column(plain)).all()
    torch.testing.assert_close(compiled.agent.params, plain.agent.params, rtol=1e-3, atol=1e-4)
    assert_same_bits(resumed(game, 7), compiled)


SHIFT = 0.0


def test_a_loss_follows_a_global_variable_from_the_step_in_which_it_changes(monkeypatch):
    @settings
    class Shifted(NeuralAgent):
        def loss(self, rows):
            return (rows.f - rows.rewards - SHIFT).square()

    compiled, plain = (game_of(Shifted, KINDS["shared"], SMALL, rounds=7, kernels=k) for k in (True, False))
    for game in compiled, plain:
        game.play(lambda game=game: game.round == 5)
    assert is_compiled(compiled.agent)
    monkeypatch.setitem(globals(), "SHIFT", 1.0)  # No comparison with autograd is due in steps 21 to 28.
    for game in compiled, plain:
        game.play()
    torch.testing.assert_close(compiled.agent.params, plain.agent.params, rtol=1e-3, atol=1e-4)


def test_trials_share_one_compiled_loss_and_each_plays_as_it_would_alone():
    trials = [SMALL | {"agent.fading": fading, "update.lr": fading / 10} for fading in (0.02, 0.1, 0.5)]
    together = played(Weighted, KINDS["shared"], trials, seeds=(4, 4, 4), rounds=10, model=Smooth).agent
    assert is_compiled(together)
    for params, trial in zip(together.params, trials, strict=True):
        alone = played(Weighted, KINDS["shared"], trial, seeds=(4,), rounds=10, model=Smooth).agent
        torch.testing.assert_close(params, alone.params[0], rtol=1e-3, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*log")
@pytest.mark.parametrize(("kind", "model"), [(Gaussian, TwoHeads), (Weighted, "mlp"), (AllArms, "mlp")])
def test_it_is_fitted_to_a_log_and_its_policy_is_saved_and_goes_on_learning(
    kind, model, tmp_path, monkeypatch
):
    monkeypatch.setattr("bandit_sweep.toolkit.bulk.STEPS", (256, 256))
    log = pd.DataFrame({"x": X[:, 0], "arm": np.array(["a", "b"])[ARMS % 2]})
    log["paid"] = ((log["x"] > 0) == (log["arm"] == "a")) + X[:, 1] / 10
    keys = {"env.path": log, "env.features": ["x"], "env.arm": "arm", "env.reward": "paid"}
    keys |= (
        {"env.logging": "uniform", "agent.fading": 0.001} if kind is Weighted else {"env.logging": "uniform"}
    )
    result = bandit_sweep.run(kind, "logged", model=model, settings=keys | SMALL | {"update.batch_size": 32})
    assert result.summary["value"].item() > 0.85
    result.policy(result.summary["run"].item()).save(tmp_path / "policy")
    policy, asked = bandit_sweep.load_policy(tmp_path / "policy", trust=True), pd.DataFrame({"x": [-1, 1]})
    assert policy.select(asked)["arm"].tolist() == ["b", "a"]
    for _ in range(3):
        policy.update(log[["x"]], log["arm"], 1 - log["paid"])
    assert policy.select(asked)["arm"].tolist() == ["a", "b"]


TEMPERATURE = nn.Parameter(torch.zeros(1))


def gradients_size(agent, rows):
    return rows.f + agent.network.gradients(agent.params, Contexts(rows.x, False)).square().sum((2, 3))


@pytest.mark.parametrize(
    ("hook", "function", "message"),
    [
        ("loss", lambda _, rows: rows.f.square().mean(), r"loss should give \[lanes, rows\], here 2 and 5"),
        ("loss", lambda _, rows: rows.rewards, "loss should be computed from rows.f"),
        ("loss", lambda _, rows: rows.f * rows.extras, "there is no rows.extras"),
        ("loss", lambda _, rows: rows.f * TEMPERATURE.exp(), "nn.Parameter.*further_parameters"),
        ("loss", gradients_size, "no derivatives of their own"),
        ("row_weights", lambda _, rows: rows.ages[0], r"row_weights should give \[lanes, rows\]"),
        ("further_parameters", lambda _: {"w": torch.zeros(3)}, r"\['w'\] should give \[lanes, \.\.\.\]"),
    ],
)
def test_a_slip_in_a_hook_is_named(hook, function, message):
    with pytest.raises(TypeError, match=message):
        played(settings(type("Slip", (NeuralAgent,), {hook: function})), KINDS["shared"], SMALL)
