"""Live play: the environment knows what every arm would pay, so regret is exact."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from bandit_sweep.agents.shared.base import Choice, LaneAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine.game import Game
from bandit_sweep.engine.graphs import CapturedRound, graphs_for
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment


class LiveGame(Game):
    def __init__(self, agent: LaneAgent, env: LiveEnvironment, lanes: Lanes, rounds: int | None) -> None:
        super().__init__(agent, env, lanes, rounds)
        self._block_at = env.open(lanes, self.problem.rounds)
        self._hopeless = False
        self.new_graph = graphs_for(lanes.device)
        self.captured: dict[Hashable, CapturedRound] = {}  # by the kind of round

    @property
    def done(self) -> bool:
        return self._hopeless or self.round >= self.problem.rounds

    @torch.inference_mode()
    def play(self, pause: Callable[[], bool] = lambda: False) -> None:
        paused = False
        play_round = self._play_round_by_graph if self.new_graph else self._play_round
        while not (self.done or paused):
            index, first = divmod(self.round, BLOCK_ROUNDS)
            block = self._block_at(index)
            payouts = block.rewards.unbind(1)
            choices = []
            for step in range(first, len(payouts)):
                choices.append(play_round(block.contexts(step), payouts[step]))
                if paused := pause():
                    break
            self._score(block, slice(first, first + len(choices)), choices)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.captured.clear()  # they work on the tensors that were replaced

    def _play_round(self, contexts: Contexts, payouts: Tensor) -> Choice:
        self.agent.draw()
        choice = self.agent.select(contexts)
        self._teach(contexts, choice.arms, payouts.gather(1, choice.arms))
        return choice

    def _play_round_by_graph(self, contexts: Contexts, payouts: Tensor) -> Choice:
        """Pools that are smaller than the largest go without: each size would need graphs of its own."""
        kind = self.agent.next_round_kind()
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

        def played(values: Tensor) -> Tensor:
            return values[:, steps].gather(2, arms[:, :, None]).squeeze(2)

        rivals = {"regret": block.means.amax(2), **block.comparators}
        columns = {"arm": arms, "reward": played(block.rewards), "healthy": healthy}
        columns |= {name: rival[:, steps] - played(block.means) for name, rival in rivals.items()}
        columns |= {name: played(values) for name, values in block.labels.items()}
        for name in choices[0].columns:
            columns[name] = torch.cat([choice.columns[name] for choice in choices], 1)
        self._append(columns)
        if self.lanes.device.type == "cpu":  # on a GPU, asking would stall it
            self._hopeless = not healthy.all(1).any()
