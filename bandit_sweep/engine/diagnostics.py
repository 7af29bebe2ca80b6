"""`diagnostics=true`: what a built-in agent expected of the arm that it played."""

from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.toolkit.base import Choice, LaneAgent


def diagnosed(agent: LaneAgent, contexts: Contexts, choice: Choice, scale: RewardScale | None) -> Choice:
    """`choice` with `prediction` and `bonus`, where the agent has them, in the environment's units."""
    predicted = agent.predict(contexts)
    if predicted is None:
        return choice
    low, span = (scale.low, scale.high - scale.low) if scale else (0, 1)

    def played(values: Tensor) -> Tensor:
        return span * values.gather(2, choice.arms[..., None]).squeeze(2).double()

    columns = {"prediction": low + played(agent.as_fitted(predicted))}
    if choice.scores is not None and (bonuses := agent.bonuses(choice.scores, predicted)) is not None:
        columns["bonus"] = played(bonuses)
    return choice._replace(columns={**choice.columns, **columns})
