"""The log loss and FastCB, against autograd, scikit-learn and the paper's formula."""

import numpy as np
import pytest
import torch
from scipy import special
from sklearn.linear_model import LogisticRegression
from test_every_agent import NEURAL
from test_mathematics import LAM, POOL, X, Y, pool, taught
from toys import KINDS, column, played

import bandit_sweep
from bandit_sweep.core.contexts import Contexts

LOG = {"update.loss": "log"}
CLICKS = (Y > 0).astype(float)


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize("kind", ["shared", "per arm"])
def test_its_gradient_is_that_of_the_cross_entropy_of_rewards_scaled_to_their_range(kind, kernels):
    agent = played("greedy", KINDS[kind], LOG, rounds=9, kernels=kernels).agent
    batch = agent.training_batch()
    seen = agent.history.rewards[:, :9]
    low, high = seen.amin(1, keepdim=True).clamp(max=0), seen.amax(1, keepdim=True).clamp(min=1)
    targets = (seen.gather(1, batch.rows) - low) / (high - low)
    params = agent.params.clone().requires_grad_()
    logits = agent.model.network(agent.problem).values(params, batch)
    losses = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    expected = torch.autograd.grad(losses.mean(1).sum(), params)[0]
    torch.testing.assert_close(agent.network.gradient(agent.params, batch), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3, 5)])
def test_a_linear_model_is_logistic_regression_on_any_two_rewards(low, high):
    agent = taught("greedy", LOG | {"update.lr": 2}, y=low + (high - low) * CLICKS)
    chances = LogisticRegression(C=1 / LAM, fit_intercept=False, tol=1e-9).fit(X, CLICKS).predict_proba(POOL)
    predicted = agent.as_rewards(agent.scores(pool()))[0, 0]
    np.testing.assert_allclose(predicted, low + (high - low) * chances[:, 1], atol=1e-5)


@pytest.mark.parametrize("name", ["fastcb", "squarecb"])
def test_arms_are_played_with_the_papers_chances(name):
    lanes, offered = 2000, np.array([True, True, False, True])
    agent = taught(name, LOG | {"agent.gamma": 2, "update.steps": 20}, lanes, y=CLICKS)
    y = 1 - special.expit(POOL @ agent.params[0].numpy())[offered]
    gamma, least = 2 * np.sqrt(len(X) + 1), y.min()
    chances = least / (3 * least + gamma * (y - least)) if name == "fastcb" else 1 / (3 + gamma * (y - least))
    chances[y.argmin()] += 1 - chances.sum()
    expected = np.insert(chances, 2, 0)
    choice = agent.select(pool(lanes)._replace(mask=torch.tensor(offered).expand(lanes, 1, 4)))
    np.testing.assert_allclose(choice.columns["propensity"], expected[choice.arms])
    np.testing.assert_allclose(np.bincount(choice.arms[:, 0], minlength=4) / lanes, expected, atol=0.03)


@pytest.mark.parametrize("loss", ["log", "squared"])
def test_fastcb_keeps_proper_chances_where_arms_are_sure_to_pay(loss):
    agent = taught("fastcb", {"update.loss": loss, "update.steps": 1}, y=CLICKS)
    agent.params[:] = torch.tensor([1e3, 0, 0])
    choice = agent.select(
        Contexts(torch.tensor([[1.0, 0, 0], [2, 0, 0], [-1, 0, 0]])[None, None].double(), True)
    )
    assert choice.arms.item() in (0, 1) and 1 / 3 <= choice.columns["propensity"].item() <= 2 / 3


def test_rofus_penalty_has_the_slope_that_its_ascent_follows():
    agent = taught("rofu", LOG | {"agent.option": 1, "agent.anchored": False, "update.steps": 1}, y=CLICKS)
    batch, params = agent._batches[0], agent.params.clone().requires_grad_()
    slope = torch.autograd.grad(agent._mean_penalty(params, batch, params, 0.0).sum(), params)[0]
    torch.testing.assert_close(slope, 2 * agent.network.gradient(agent.params, batch))


def test_rofus_anchored_rows_pull_nowhere_at_the_fit():
    agent = taught("rofu", LOG | {"agent.anchored": True, "update.steps": 1}, y=CLICKS)
    assert agent.network.gradient(agent.params, agent._batches[0]).abs().max() < 1e-12


@pytest.mark.parametrize("agent", NEURAL)
def test_every_neural_agent_learns_with_it(agent):
    regrets = [
        column(played(name, KINDS["shared"], LOG, rounds=200), "regret") for name in (agent, "uniform")
    ]
    assert regrets[0][:, 100:].mean() < 0.7 * regrets[1].mean()


def test_a_lent_network_predicts_rewards_not_logits():
    predictions = []

    class Mine(bandit_sweep.Agent):
        def __init__(self, network):
            self.network = network

        def select(self, context):
            predictions.append(self.network.predict(context))
            return 0

        def update(self, context, arm, reward):
            self.network.update(context, arm, 0.2)

    bandit_sweep.run(Mine, "linear", rounds=60, settings=LOG)
    assert predictions[-1][0] == pytest.approx(0.2, abs=0.05)
