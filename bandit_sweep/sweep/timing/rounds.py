"""The CPU time of all of an agent's rounds, from a few of them.

Later rounds may cost more or less than the first. The toolkit's bases can be moved on without playing, and
are measured where a round costs what it does on average. For any other agent there is only the trend of the
rounds that were played.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.custom.adapter import Adapter
from bandit_sweep.models.history import History
from bandit_sweep.sweep.timing.stopwatch import Stopwatch
from bandit_sweep.toolkit import KernelAgent, LaneAgent, NeuralAgent, TreeAgent
from bandit_sweep.toolkit.trees import stage

_STRETCH, _TREND_STRETCH = 0.05, 1.0  # seconds
_MOST_ROUNDS_BETWEEN_FITS = 15  # that are timed
_TREE_ROWS = 128, 1024
_SETTLED_ROUND = 130  # By then a kernel agent has its length scale.

Times = NDArray[np.float64]


@dataclass
class Rounds:
    agent: LaneAgent
    play: Callable[[Callable[[], bool]], None]  # as a game's
    horizon: int
    clock: Stopwatch
    block: int = 0  # If this many rounds are served at once, the first of each block is not timed.

    def seconds(self) -> float:
        agent = self.agent
        learners = agent.learners if isinstance(agent, Adapter) else [agent]
        networks = [one for one in learners if isinstance(one, NeuralAgent)]
        is_known = bool(networks) or isinstance(agent, TreeAgent | KernelAgent) or agent.is_built_in
        early = self._stretch(_STRETCH if is_known else _TREND_STRETCH)
        for cause in agent.causes.values():
            raise cause
        if agent.round < self.horizon:
            with suppress(Exception):  # A user's own state may not fit the rounds that were passed over.
                if networks:
                    return self._of_networks(networks, early)
                if isinstance(agent, TreeAgent):
                    return self._of_trees(agent)
                if isinstance(agent, KernelAgent):
                    return self._of_gaussian_process(agent)
        return self.horizon * (float(early.mean()) if is_known else mean_by_trend(early, self.horizon))

    def _stretch(self, seconds: float, period: int = 1) -> Times:
        """Each round's time after the first, for at least so long and for a whole number of periods."""
        times: list[float] = []
        started = last = self.clock.cpu()
        first, played, until = self.agent.round, 0, math.inf

        def is_enough() -> bool:
            nonlocal last, played, until
            if not played:
                until = self.clock.wall() + seconds
            elif not self.block or (first + played) % self.block:
                times.append(self.clock.cpu() - last)
            is_over = played % period == 0 and self.clock.wall() > until and bool(times)
            last, played = self.clock.cpu(), played + 1
            return is_over or self.agent.round >= self.horizon

        self.play(is_enough)
        return np.array(times or [last - started]).clip(min=0)

    def _of_networks(self, networks: list[NeuralAgent], early: Times) -> float:
        """After the opening they are given half a run's rows, and timed from just before a fit."""
        training = networks[0].training
        opening = min(max(training.dense_rounds, int(networks[0].opening_ends[1])), self.horizon)
        if opening == self.horizon:
            return float(early.mean()) * self.horizon
        middle, period = (opening + self.horizon) // 2, min(training.every, self.horizon)
        before_a_fit = max(middle, self.agent.round) // period * period + period - 2
        for network in networks:
            _repeat_rows(network.history, middle)
            network.round = self.agent.round = min(before_a_fit, self.horizon - 2)
        if period <= _MOST_ROUNDS_BETWEEN_FITS:
            mean = self._stretch(_STRETCH, period).mean()
        else:
            with_fit, *others = self._stretch(0, _MOST_ROUNDS_BETWEEN_FITS + 1)
            mean = (with_fit + (period - 1) * np.mean(others or early)) / period
        return float(early.mean() * opening + mean * (self.horizon - opening))

    def _of_trees(self, agent: TreeAgent) -> float:
        """They are grown again on all rows at each stage. Random rounds gather rows quickly."""
        rounds = range(agent.random_rounds, self.horizon)
        stages = range(stage(agent.random_rounds), stage(self.horizon))
        sizes = [rounds.start + bisect_right(rounds, one, key=stage) for one in stages]
        growths: dict[int, float] = {}
        for rows in _TREE_ROWS:
            if growths and 10 * max(growths.values()) > self.clock.left():
                break
            agent.random_rounds = agent.round + max(min(rows, self.horizon // 3), 2)
            self.play(lambda: agent.round >= agent.random_rounds - 1)
            started = self.clock.cpu()
            self.play(lambda: True)
            growths[agent.round] = self.clock.cpu() - started
        usual = float(np.median(self._stretch(_STRETCH / 2)))
        return usual * self.horizon + sum(extrapolated(growths, size) for size in sizes)

    def _of_gaussian_process(self, agent: KernelAgent) -> float:
        """A round costs as the square of an arm's centres, which grow up to the budget."""
        centres = np.linspace(0, self.horizon / agent.process.groups, 100).clip(max=agent.budget)
        agent.process.count.fill_(int(np.sqrt(np.square(centres).mean())))
        agent.round = min(max(agent.round, _SETTLED_ROUND), self.horizon - 2)
        return float(self._stretch(_STRETCH / 2).mean()) * self.horizon


def extrapolated(seconds: dict[int, float], size: float) -> float:
    """From the times of rising sizes: along the line through the last two, or in proportion to the one."""
    (small, low), (large, high) = [(0, 0.0), *seconds.items()][-2:]
    slope = min(max((high - low) / (large - small), 0), high / large)
    return high + slope * (size - large)


def mean_by_trend(times: Times, horizon: int) -> float:
    """If each quarter was clearly slower than the last, round t takes a + b t^p, where p is 1, 2 or 3."""
    quarters = [np.median(part) for part in np.array_split(times, 4)] if len(times) >= 16 else [0.0]
    if quarters[-1] <= 1.5 * quarters[0] or not all(np.diff(quarters) > 0.05 * quarters[0]):
        return float(times.mean())
    places = np.arange(1, 8, 2) / 8
    fits = {power: np.polyfit(places**power, quarters, 1, full=True) for power in (1, 2, 3)}
    power = min(fits, key=lambda power: fits[power][1].sum() * 8**power)  # A higher one must fit far better.
    slope, level = fits[power][0]
    mean = level + slope * (horizon / len(times)) ** power / (power + 1)
    return float(max(mean, quarters[0]) * times.mean() / np.mean(quarters))


@torch.inference_mode()
def _repeat_rows(history: History, count: int) -> None:
    """Until it holds `count` rows, or as many as it has room for."""
    count = min(count, history.arms.shape[1])
    places = torch.arange(count, device=history.arms.device) % max(history.count, 1)
    for stored in history.x, history.arms, history.rewards:
        stored[:, :count] = stored[:, places]
    history.added = count
