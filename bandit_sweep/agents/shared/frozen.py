"""What an agent does once it stops exploring: the policy that is valued offline, and then shipped."""

import torch
from torch import Tensor

from bandit_sweep.agents.shared.base import LaneAgent
from bandit_sweep.agents.shared.kernel import KernelAgent
from bandit_sweep.agents.shared.last_layer import LastLayerAgent
from bandit_sweep.agents.shared.linear import LinearAgent
from bandit_sweep.agents.shared.neural import NeuralAgent
from bandit_sweep.agents.shared.trees import TreeAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.models.ties import shared_among_best


def predicted_rewards(agent: LaneAgent, contexts: Contexts) -> Tensor | None:
    """[lanes, events, arms], on the scale on which it was shown rewards. None if it predicts nothing."""
    if hasattr(agent, "predict") and (own := agent.predict(contexts)) is not None:
        return torch.as_tensor(own)
    if isinstance(agent, LinearAgent):
        return agent.ridge.predict(agent.ridge.mean, contexts)
    if isinstance(agent, LastLayerAgent):
        return agent.ridge.predict(agent.ridge.mean, agent.features(contexts))
    if isinstance(agent, NeuralAgent):
        members = agent.params.unflatten(0, (len(agent.lanes), -1)).unbind(1)
        each = [agent.network.predict(params.contiguous(), contexts).double() for params in members]
        return torch.stack([agent.as_rewards(f) for f in each]).mean(0)
    if isinstance(agent, KernelAgent):
        return agent.process.mean_and_deviation(contexts)[0]
    if isinstance(agent, TreeAgent):
        grown = agent.round >= agent.random_rounds
        return agent.mean_and_variance(contexts)[0] if grown else agent.indifferent(contexts)
    return None


def greedy_chances(agent: LaneAgent, contexts: Contexts) -> Tensor:
    """Each arm's chance, float64 [lanes, events, arms]: shared by those on offer with the best prediction.

    An agent that predicts nothing follows its own rule, which is `sampled` once for each event.
    An event's chances are NaN in a broken lane. Nothing is learnt, and no `draw` is needed first.
    """
    predictions = predicted_rewards(agent, contexts)
    return sampled(agent, contexts) if predictions is None else shared_among_best(predictions, contexts.mask)


def sampled(agent: LaneAgent, contexts: Contexts) -> Tensor:
    """1 for the arm that the agent's own rule chooses, with a fresh draw for each event, and otherwise 0."""
    chances = agent.indifferent(contexts).double()
    for event in range(chances.shape[1]):
        one = slice(event, event + 1)
        mask = None if contexts.mask is None else contexts.mask[:, one].contiguous()
        agent.draw()
        choice = agent.select(Contexts(contexts.x[:, one].contiguous(), contexts.per_arm, mask))
        chances[:, event].scatter_(1, choice.arms, 1.0).add_(0 * choice.health)
    return chances
