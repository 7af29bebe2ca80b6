"""Live play: the environment knows what every arm would pay, so regret is exact."""

from collections.abc import Callable

import torch
from torch import Tensor

from bandit_sweep.agents.shared.base import Choice, LaneAgent
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine.game import Game
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment


class LiveGame(Game):
    def __init__(self, agent: LaneAgent, env: LiveEnvironment, lanes: Lanes, rounds: int | None) -> None:
        super().__init__(agent, env.problem(rounds), lanes)
        self._block_at = env.open(lanes, self.problem.rounds)
        self._hopeless = False

    @property
    def done(self) -> bool:
        return self._hopeless or self.round >= self.problem.rounds

    @torch.inference_mode()
    def play(self, pause: Callable[[], bool] = lambda: False) -> None:
        paused = False
        while not (self.done or paused):
            index, first = divmod(self.round, BLOCK_ROUNDS)
            block = self._block_at(index)
            payouts = block.rewards.unbind(1)
            choices = []
            for step in range(first, len(payouts)):
                contexts = block.contexts(step)
                self.agent.draw()
                choice = self.agent.select(contexts)
                self.agent.update(contexts, choice.arms, payouts[step].gather(1, choice.arms))
                choices.append(choice)
                if paused := pause():
                    break
            self._score(block, slice(first, first + len(choices)), choices)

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
