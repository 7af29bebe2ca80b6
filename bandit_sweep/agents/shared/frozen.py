"""What an agent does once it stops exploring: the policy that is valued offline, and then shipped."""

from torch import Tensor

from bandit_sweep.agents.shared.base import LaneAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.models.ties import shared_among_best


def greedy_chances(agent: LaneAgent, contexts: Contexts) -> Tensor:
    """Each arm's chance, float64 [lanes, events, arms]: shared by those on offer with the best prediction.

    An agent that predicts nothing follows its own rule, which is `sampled` if its chances are not known.
    An event's chances are NaN in a broken lane. Nothing is learnt, and no `draw` is needed first.
    """
    chances = exact_chances(agent, contexts, explore=False)
    return sampled(agent, contexts) if chances is None else chances


def exact_chances(agent: LaneAgent, contexts: Contexts, explore: bool) -> Tensor | None:
    """Those of the greedy rule, or with `explore` of the agent's own. None if they have no closed form."""
    predictions = None if explore else agent.predict(contexts)
    if predictions is not None:
        return shared_among_best(predictions, contexts.mask)
    agent.draw()
    return agent.chances(contexts)


def sampled(agent: LaneAgent, contexts: Contexts) -> Tensor:
    """1 for the arm that the agent's own rule chooses, with a fresh draw for each event, and otherwise 0."""
    chances = agent.indifferent(contexts).double()
    for event in range(chances.shape[1]):
        agent.draw()
        choice = agent.select(one_event(contexts, event))
        chances[:, event].scatter_(1, choice.arms, 1.0).add_(0 * choice.health)
    return chances


def one_event(contexts: Contexts, event: int) -> Contexts:
    one = slice(event, event + 1)
    mask = None if contexts.mask is None else contexts.mask[:, one].contiguous()
    return contexts._replace(x=contexts.x[:, one].contiguous(), mask=mask)
