"""What an agent does once it stops exploring: the policy that is valued offline, and then shipped."""

from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.models.best_arm import shared_among_best
from bandit_sweep.toolkit.base import LaneAgent


def greedy_probabilities(agent: LaneAgent, contexts: Contexts) -> Tensor:
    """Float64 [lanes, events, arms]. The arms on offer with the best prediction share the probability.

    An agent that predicts nothing follows its own rule, which is `sampled` if its probabilities are unknown.
    They are NaN in a broken lane. Nothing is learnt, and no `draw` is needed first.
    """
    probabilities = exact_probabilities(agent, contexts, explore=False)
    return sampled(agent, contexts) if probabilities is None else probabilities


def exact_probabilities(agent: LaneAgent, contexts: Contexts, explore: bool) -> Tensor | None:
    """Those of the greedy rule, or with `explore` of the agent's own. None if they have no closed form."""
    predictions = None if explore else agent.predict(contexts)
    if predictions is not None:
        return among_best_predicted(agent, predictions, contexts)
    agent.draw()
    return agent.probabilities(contexts)


def among_best_predicted(agent: LaneAgent, predictions: Tensor, contexts: Contexts) -> Tensor:
    """Predictions are charged even if they are all 0, as they are no draw of lots."""
    return shared_among_best(
        predictions if agent.charges is None else predictions - agent.charges, contexts.mask
    )


def sampled(agent: LaneAgent, contexts: Contexts) -> Tensor:
    """1 for the arm that the agent's own rule chooses, with a fresh draw for each event, and otherwise 0."""
    chosen = agent.indifferent(contexts).double()
    for event in range(chosen.shape[1]):
        agent.draw()
        choice = agent.select(contexts.event(event))
        chosen[:, event].scatter_(1, choice.arms, 1.0).add_(0 * choice.health)
    return chosen
