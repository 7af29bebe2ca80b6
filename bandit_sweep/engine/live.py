"""Live play: the environment knows what every arm would pay, so regret is exact."""

import functools
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bandit_sweep.core.conditions import USUAL, Conditions
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.evaluations import HINDSIGHT
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine.arm_regrets import ArmRegrets
from bandit_sweep.engine.game import Game, Outcome, beside
from bandit_sweep.engine.graphs import CapturedRound, graphs_for
from bandit_sweep.envs.shared.base import Block, LiveEnvironment
from bandit_sweep.models.backends import payer
from bandit_sweep.toolkit.base import Choice, LaneAgent
from bandit_sweep.toolkit.graph_rounds import next_round_kind


class InFlight(NamedTuple):
    """A round whose reward the agent has not yet seen."""

    contexts: Contexts
    choice: Choice
    reward: Tensor  # [lanes, 1], as the agent will be shown it


class LiveGame(Game):
    def __init__(
        self,
        agent: LaneAgent,
        env: LiveEnvironment,
        lanes: Lanes,
        rounds: int | None,
        conditions: Conditions = USUAL,
    ) -> None:
        super().__init__(agent, env, lanes, rounds, conditions)
        self._block_at = env.open_with_drift(lanes, self.problem.rounds, conditions.drift_every)
        self._block_rounds = env.block_rounds(lanes, self.problem.rounds)
        self._in_flight: deque[InFlight] = deque()  # oldest first
        self._hopeless = False
        self._arm_regrets = None if self.problem.per_arm else ArmRegrets(self.problem, lanes)
        self._paid: Callable[[Tensor, Tensor], Tensor] = payer(
            agent.backend if lanes.use_kernels else "torch"
        )
        self.new_graph = None if conditions.diagnostics else graphs_for(lanes.device)
        self.captured: dict[Hashable, CapturedRound] = {}  # by the kind of round

    @property
    def done(self) -> bool:
        return self._hopeless or self.round >= self.problem.rounds

    @torch.inference_mode()
    def play(self, pause: Callable[[], bool] = lambda: False) -> None:
        paused = False
        while not (self.done or paused):
            index, first = divmod(self.round, self._block_rounds)
            block = self._block_at(index)
            play_step, steps, choices = self._player(block), block.means.shape[1], []
            for step in range(first, steps):
                choices.append(play_step(step))
                if paused := pause():
                    break
            self._score(block, slice(first, first + len(choices)), choices)
            if self._arm_regrets and first + len(choices) == steps:
                self._arm_regrets.add(index * self._block_rounds, block.means)

    def outcomes(self) -> list[Outcome]:
        outcomes = list(map(_unless_off_the_offer, super().outcomes()))
        if not (self._arm_regrets and self.done):
            return outcomes
        pairs = zip(outcomes, self._arm_regrets.best_arms(), strict=True)
        return [one._replace(findings={HINDSIGHT: best}) if best else one for one, best in pairs]

    def state_dict(self) -> dict[str, Any]:
        """Of the rounds in flight it keeps all but the contexts, which can be served again."""
        choices = [
            [contexts.mask, choice.arms, choice.health, dict(choice.columns), reward]
            for contexts, choice, reward in self._in_flight
        ]
        sums = self._arm_regrets.sums.clone() if self._arm_regrets else None
        return super().state_dict() | {"in_flight": choices, "arm_regrets": sums}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self._arm_regrets:
            self._arm_regrets.sums = state["arm_regrets"].clone()
        self._in_flight.clear()
        block_at = functools.lru_cache(1)(self._block_at)
        for round_, (mask, arms, health, columns, reward) in enumerate(state["in_flight"], self.agent.round):
            index, step = divmod(round_, self._block_rounds)
            contexts = block_at(index).contexts(step)._replace(mask=mask)
            self._in_flight.append(InFlight(contexts, Choice(arms, health, columns), reward))
        self.agent.waiting = len(self._in_flight)
        self.captured.clear()  # they work on the tensors that were replaced

    def _player(self, block: Block) -> Callable[[int], Choice]:
        """What plays the block's i-th round."""
        play_round, payouts = self._round_player(), self._as_shown(block.rewards).unbind(1)
        return lambda step: play_round(block.contexts(step), payouts[step])

    def _round_player(self) -> Callable[[Contexts, Tensor], Choice]:
        if self.conditions.holds_back:
            return self._play_round_and_wait
        return self._play_round_by_graph if self.new_graph else self._play_round

    def _play_round(self, contexts: Contexts, payouts: Tensor) -> Choice:
        self.agent.draw()
        choice = self._select(contexts)
        self.agent.update(contexts, choice, self._paid(payouts, choice.arms))
        return choice

    def _play_round_and_wait(self, contexts: Contexts, payouts: Tensor) -> Choice:
        agent, (delay, batch, *_) = self.agent, self.conditions
        agent.draw()
        choice = self._select(contexts)
        self._in_flight.append(InFlight(contexts, choice, self._paid(payouts, choice.arms)))
        due = len(self._in_flight) - delay if (self.round + 1) % batch == 0 else 0
        if due == 1:
            agent.update(*self._in_flight.popleft())
        elif due > 1:
            with agent.taking_a_batch():
                for _ in range(due):
                    agent.update(*self._in_flight.popleft())
        agent.waiting = len(self._in_flight)
        return choice

    def _play_round_by_graph(self, contexts: Contexts, payouts: Tensor) -> Choice:
        """Pools that are smaller than the largest go without: each size would need graphs of its own."""
        kind = next_round_kind(self.agent)
        if kind is None or self.agent.pool_size(contexts) != self.problem.arms:
            return self._play_round(contexts, payouts)
        self._contexts, self._payouts = contexts, payouts
        key, device = (kind, contexts.mask is None), self.lanes.device
        if key not in self.captured:
            assert self.new_graph
            self.captured[key] = CapturedRound(self._play_present_round, self.new_graph(device), device)
        return self.captured[key]()

    def _play_present_round(self) -> Choice:
        x, mask = on_host(lambda: self._contexts.x), on_host(lambda: self._contexts.mask)
        return self._play_round(self._contexts._replace(x=x, mask=mask), on_host(lambda: self._payouts))

    def _score(self, block: Block, steps: slice, choices: list[Choice]) -> None:
        """Book-keeping waits for the block's end, where it costs a few operations for many rounds."""
        arms = torch.cat([choice.arms for choice in choices], 1)
        healthy = torch.cat([choice.health for choice in choices], 1).isfinite()

        def played(values: Tensor, arms: Tensor = arms) -> Tensor:
            return values[:, steps].gather(2, arms[:, :, None]).squeeze(2)

        rivals = {"regret": block.means.amax(2), **block.comparators}
        columns = {"arm": arms, "reward": played(block.rewards), "healthy": healthy}
        columns |= {name: rival[:, steps] - played(block.means) for name, rival in rivals.items()}
        columns |= {name: played(values) for name, values in block.labels.items()}
        if self.conditions.diagnostics:  # of several best arms, the one played
            best = arms.where(columns["regret"] == 0, block.means[:, steps].argmax(2))
            columns["best_arm"] = played(block.labels["arm"], best) if "arm" in block.labels else best
        own = {
            name: torch.cat([choice.columns[name] for choice in choices], 1) for name in choices[0].columns
        }
        self._append(columns | beside(columns, own))
        for lane, (fault, cause) in block.faults.items():
            if lane not in self._errors:
                self._errors[lane], self._causes[lane] = fault, cause
        self._hopeless = len(self._errors) == len(self.lanes)
        if self.lanes.device.type == "cpu":  # on a GPU, asking would stall it
            self._hopeless |= not healthy.all(1).any()


def _unless_off_the_offer(outcome: Outcome) -> Outcome:
    """Regret is infinite in a round whose arm was not on offer."""
    if outcome.error or (finite := outcome.columns["regret"] < torch.inf).all():
        return outcome
    error = f"its arm was not on offer in round {finite.argmin()}: choose with `best`, or heed contexts.mask"
    return outcome._replace(error=error)
