"""Live play where arms have costs. Regret is in rewards less their weighed costs; the pacer does the rest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.evaluations import COST, REFERENCES
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.spending import UNLIMITED, Spending
from bandit_sweep.engine.game import Outcome
from bandit_sweep.engine.ledger import ROUNDING, Ledger
from bandit_sweep.engine.live import LiveGame
from bandit_sweep.engine.pacer import Pacer, Terms
from bandit_sweep.engine.references import references_of
from bandit_sweep.envs.shared.base import Block, LiveEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.toolkit.base import Choice, LaneAgent


class CostedGame(LiveGame):
    def __init__(
        self,
        agent: LaneAgent,
        env: LiveEnvironment,
        lanes: Lanes,
        rounds: int | None,
        conditions: Conditions,
        spendings: Sequence[Spending],
    ) -> None:
        """`spendings` has an entry for each lane."""
        super().__init__(agent, env, lanes, rounds, conditions)
        self.spendings, self._references, terms = spendings, {}, {}
        low, high = self.reward_scale or (0, 1)
        for seed in lanes.distinct_seeds:
            ledger = Ledger(env, self.problem, seed, conditions.drift_every)
            self._references[seed] = references_of(ledger)
            for lane in (lane for lane, own in enumerate(lanes.seeds) if own == seed):
                weight, budget = spendings[lane]
                terms[lane] = Terms.of(ledger, budget, weight / (high - low))
                if budget is not None and (reason := ledger.least_budget.why_not(budget)):
                    self._errors[lane], self._causes[lane] = reason, InputError(reason)
        self.pacer, self._of_played = None, self._paid
        if any(one != UNLIMITED for one in spendings):
            self.pacer = Pacer(agent, [terms[lane] for lane in range(len(lanes))])
            self._paid, self.new_graph = self._paid_through_pacer, None
        self._weights = lanes.put(np.array([one.cost_weight for one in spendings], float))[:, None, None]
        self._gross_block_at, self._block_at = self._block_at, self._net_block_at

    def outcomes(self) -> list[Outcome]:
        return [self._judged(lane, outcome) for lane, outcome in enumerate(super().outcomes())]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"pacer": self.pacer and self.pacer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.pacer:
            self.pacer.load_state_dict(state["pacer"])

    def _net_block_at(self, index: int) -> Block:
        block = self._gross_block_at(index)
        assert block.costs is not None
        means, labels = block.means - self._weights * block.costs, {**block.labels, COST: block.costs}
        return block._replace(means=means, labels=labels)

    def _player(self, block: Block) -> Callable[[int], Choice]:
        if self.pacer is None or block.costs is None:
            return super()._player(block)
        pacer, play_round = self.pacer, self._round_player()
        rewards, costs = self._as_shown(block.rewards).unbind(1), block.costs.unbind(1)

        def play_step(step: int) -> Choice:
            self._costs = costs[step]
            return play_round(pacer.offer(block.contexts(step), self.round), rewards[step])

        return play_step

    def _paid_through_pacer(self, rewards: Tensor, arms: Tensor) -> Tensor:
        assert self.pacer
        return self.pacer.pay(
            arms, self._of_played(rewards, arms), self._of_played(self._costs, arms), self.round
        )

    def _judged(self, lane: int, outcome: Outcome) -> Outcome:
        """Under a budget no single arm is named the best, as it may be one that the run could not afford."""
        budget, findings = self.spendings[lane].budget, {REFERENCES: self._references[self.lanes.seeds[lane]]}
        if budget is None:
            return outcome._replace(findings={**outcome.findings, **findings})
        error = outcome.error
        if not error and outcome.columns[COST].sum() > budget * self.problem.rounds * (1 + 2 * ROUNDING):
            error = "it passed the budget, as it played arms that contexts.mask had taken off the offer"
        return Outcome(outcome.columns, error, findings)
