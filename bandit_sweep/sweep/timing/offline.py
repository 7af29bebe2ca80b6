"""The CPU time of an offline game, from fits and judgements of samples of its log."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.engine.offline import OfflineGame
from bandit_sweep.logs.single_arm import fit_rewards
from bandit_sweep.sweep.timing.rounds import Rounds, extrapolated
from bandit_sweep.sweep.timing.stopwatch import Stopwatch
from bandit_sweep.toolkit import LaneAgent, NeuralAgent
from bandit_sweep.toolkit.bulk import STEPS, size_and_steps
from bandit_sweep.toolkit.logged_rows import LoggedRows

_FITTED, _JUDGED = (250, 1000, 4000, 16_000), (8, 64, 250, 1000, 4000)  # the samples' sizes
_LONG_SAMPLE = 0.1  # seconds; no larger one follows


@torch.inference_mode()
def offline_seconds(game: OfflineGame, clock: Stopwatch) -> float:
    env, lanes = game.env, game.lanes
    order = env.folds.order(lanes.seeds[0])
    splits = [env.folds.split(lanes.seeds[0], fold) for fold in env.folds.judged]
    reward_model = fit_rewards(env.log, env.levelled_rewards, order[: _FITTED[1]])

    def events(count: int) -> NDArray[np.int64]:
        return np.tile(order[:count], (len(lanes), 1))

    def fit_reward_model(count: int) -> None:
        fit_rewards(env.log, env.levelled_rewards, order[:count])

    def judge(count: int) -> None:
        game.judge(game.agent, [reward_model] * len(lanes), events(count), np.zeros(events(count).shape))

    sizes = [len(split.training) for split in splits]
    fits = _of_fits(game, lambda count: game.rows_of(events(count)), [len(order), *sizes], clock)
    models = sampled(fit_reward_model, (*_FITTED[1:], 64_000), len(order), clock)
    judging = sampled(judge, _JUDGED, len(order), clock)
    of_models = len(lanes.distinct_seeds) * sum(extrapolated(models, size) for size in sizes)
    return fits + of_models + sum(extrapolated(judging, len(split.judged)) for split in splits)


def _of_fits(
    game: OfflineGame, rows: Callable[[int], LoggedRows], sizes: list[int], clock: Stopwatch
) -> float:
    """Of a fit to each of these numbers of rows. The first is the largest."""
    agent, step_times = game.agent, list[float]()
    fit = agent.fit_log(rows(min(sizes[0], _FITTED[-1])))
    next(fit, None)

    def play(pause: Callable[[], bool]) -> None:
        any(pause() for _ in fit)

    def fit_in_bulk(count: int) -> float:
        game.agent = copy.copy(game.unstarted)
        game.agent.start(game.problem, game.lanes)
        return _fit_with_few_steps(game.agent, rows(count), step_times, clock)

    if agent.round == 1:  # It goes row by row.
        return Rounds(agent, play, sizes[0], clock).seconds() * sum(sizes) / sizes[0]
    times = sampled(fit_in_bulk, _FITTED, sizes[0], clock)
    total = sum(extrapolated(times, size) for size in sizes)
    if step_times and isinstance(agent, NeuralAgent):
        wanted = [size_and_steps(agent.training, size)[1] for size in sizes]
        taken = 2 ** np.ceil(np.log2(wanted))  # Each stage of a network's fit is twice as long as the last.
        total += float(np.median(step_times) * taken.sum())
    return total


def _fit_with_few_steps(
    agent: LaneAgent, rows: LoggedRows, step_times: list[float], clock: Stopwatch
) -> float:
    """Ends a network's fit early. Adds to `step_times`, and returns the time that those steps took."""
    trainer = agent.trainer if isinstance(agent, NeuralAgent) else None
    spent, taken, last = 0.0, 0, clock.cpu()
    for _ in agent.fit_log(rows):
        if trainer and taken and trainer.taken > taken and agent.round == len(rows):
            step_times.append((clock.cpu() - last) / (trainer.taken - taken))
            spent, trainer.taken = spent + clock.cpu() - last, STEPS[1]
        taken, last = trainer.taken if trainer else 0, clock.cpu()
    return spent


def sampled(
    work: Callable[[int], float | None], sizes: tuple[int, ...], most: int, clock: Stopwatch
) -> dict[int, float]:
    """Its time by size, until one takes long. Seconds that it returns are left out.

    That one is timed again, as a cost of the first call alone would otherwise be multiplied by the rows.
    """

    def timed(size: int) -> float:
        started = clock.cpu()
        left_out = work(size) or 0
        return max(clock.cpu() - started - left_out, 0)

    seconds: dict[int, float] = {}
    for size in sorted({min(size, most) for size in sizes}):
        seconds[size] = timed(size)
        if _LONG_SAMPLE < seconds[size] < clock.left() / 4:
            seconds[size] = min(seconds[size], timed(size))
        if seconds[size] > _LONG_SAMPLE:
            break
    return seconds
