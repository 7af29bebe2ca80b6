"""Arms that the agent's run did not have.

The agent scores a new item by its features, like any other. A new arm without features has no place in
what the agent has learnt. Its prediction is the mean of the old arms', plus a ridge regression of its own on
the context.
"""

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.state import State
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.best_arm import shared_among_best
from bandit_sweep.toolkit.base import LaneAgent

EXPLORED_SHARE, TRIED_AFTER = 0.1, 1000  # `explore` gives that share to the arms with fewer events than that.
_PRIOR_EVENTS = 20.0  # It takes about so many events to move an arm half-way from the mean.


class NewArms:
    """Stands between a policy and its agent, which may know only the first `old` arms."""

    def __init__(self, agent: LaneAgent, old: int, new: int, state: State) -> None:
        """`state` is an `export` for as many new arms, or for fewer."""
        self._agent, self.old = agent, old
        self.events = torch.zeros(new, dtype=torch.float64)
        self.are_apart = new > 0 and not (agent.problem.per_arm or agent.takes_new_arms)
        features = agent.problem.features + 1
        self._ridge = new_ridge(agent.lanes, new, features, _PRIOR_EVENTS) if self.are_apart else None
        for name, part in self.export().items():
            if name in state:
                part[: len(state[name])] = state[name]
        agent.widen(old if self.are_apart else old + new)

    def export(self) -> State:
        """Views, with the arms on the first axis."""
        ridge = self._ridge
        return {"events": self.events} | ({"mean": ridge.mean[0], "root": ridge.root[0]} if ridge else {})

    def for_agent(self, contexts: Contexts) -> Contexts:
        """Without the arms that it does not know. An event that offers none but those offers it all."""
        if not self.are_apart or contexts.mask is None:
            return contexts
        mask = contexts.mask[..., : self.old]
        return contexts._replace(mask=mask | ~mask.any(2, keepdim=True))

    def predict(self, contexts: Contexts) -> Tensor | None:
        """Every arm's expected reward, on the agent's scale. Clamping keeps the arms' order."""
        raw = self._agent.predict(
            self.for_agent(contexts) if contexts.per_arm else contexts._replace(mask=None)
        )
        if raw is None:
            return None
        old = self._agent.as_fitted(raw.double()).lerp(raw.double(), 1e-9)
        if not self._ridge:
            return old
        own = self._ridge.predict(self._ridge.mean, Contexts(_with_constant(contexts.x), False))
        return torch.cat([old, old.mean(2, keepdim=True) + own], 2)

    def beside(self, of_agent: Tensor, contexts: Contexts) -> Tensor:
        """The agent's probabilities, but a new arm takes the events in which it is the best on offer."""
        if not self.are_apart:
            return of_agent
        padded, predicted = torch.nn.functional.pad(of_agent, (0, len(self.events))), self.predict(contexts)
        if predicted is None:  # An agent that predicts nothing prefers any arm that it knows.
            predicted = (torch.arange(padded.shape[2]) < self.old).double().expand_as(padded)
        best = shared_among_best(predicted, contexts.mask)
        return padded.where(best[..., : self.old].sum(2, keepdim=True) > 0, best)

    def explored(self, probabilities: Tensor, pools: Tensor) -> Tensor:
        """With a share for the new arms on offer that have hardly been tried. `pools` has each slot's arm."""
        is_untried = torch.nn.functional.pad(self.events < TRIED_AFTER, (self.old, 1))[pools].double()
        shares = EXPLORED_SHARE * is_untried / is_untried.sum(-1, keepdim=True).clamp(min=1)
        return probabilities * (1 - shares.sum(-1, keepdim=True)) + shares

    def learn(self, event: Contexts, arm: int, reward: Tensor, weight: float) -> bool:
        """Whether the event was one for the new arms alone, which the agent is not to see."""
        if arm < self.old:
            return False
        self.events[arm - self.old] += 1
        if self._ridge and (predicted := self.predict(event)) is not None:
            surplus, group = reward - predicted[..., : self.old].mean(2), torch.tensor([[arm - self.old]])
            self._ridge.add_weighted(_with_constant(event.x), group, surplus, weight)
        return self.are_apart


def _with_constant(x: Tensor) -> Tensor:
    return torch.nn.functional.pad(x.flatten(2), (0, 1), value=1)
