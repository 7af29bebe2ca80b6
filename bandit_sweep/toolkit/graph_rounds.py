"""Which live rounds can be captured as a CUDA graph. The rules are in `core/host.py`."""

from bandit_sweep.toolkit.base import LaneAgent
from bandit_sweep.toolkit.last_layer import LastLayerAgent
from bandit_sweep.toolkit.linear import LinearAgent
from bandit_sweep.toolkit.neural import NeuralAgent
from bandit_sweep.toolkit.neural_tangent import NeuralTangentAgent

# The modules of the agents that are tested to keep those rules. Any other agent plays without graphs.
CAPTURED = {
    f"bandit_sweep.agents.{name}"
    for names in (
        "uniform linucb lints greedy epsilon_greedy neural_ucb neural_ts neural_linucb npr rofu",
        "bootstrap dropout param_noise lmc_ts squarecb fastcb",
    )
    for name in names.split()
}


def next_round_kind(agent: LaneAgent) -> str | None:
    """Rounds of one kind are the same device operations, and share a graph. None is played without one."""
    if type(agent).__module__ not in CAPTURED or not agent.round:
        return None
    if not isinstance(agent, NeuralAgent):
        return None if isinstance(agent, LinearAgent) and agent.forgets else "usual"
    shapes_grow = not agent.training.batch_size or (isinstance(agent, LastLayerAgent) and agent.rebuilds)
    if shapes_grow or not agent.network.capturable or agent.round < agent.opening_ends[1]:
        return None
    arms = agent.problem.arms
    if isinstance(agent, NeuralTangentAgent) and agent.rounds_since_review(agent.round + 1) <= arms:
        return None  # It ends with a review, or is one of the turns that follow.
    return "with a fit" if agent.training.is_due(agent.round + 1) else "without a fit"
