"""The time of all the packs that remain, from trials of a few of them."""

import heapq
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable

import torch

from bandit_sweep.config.keys import Config
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.pack_locks import PackLock
from bandit_sweep.results.plan import Pack
from bandit_sweep.sweep.options import Options
from bandit_sweep.sweep.timing.stopwatch import Seconds, Stopwatch
from bandit_sweep.sweep.timing.trial import LONGEST_TRIAL, Trial, UntimedError, trial_of

_BUDGET = 3  # seconds of trials, after which only an agent that has had none gets one
_RUN_SECONDS, _ROW_SECONDS = 0.004, 3e-7  # to write a run's files


class Estimate:
    def __init__(
        self, packs: list[Pack], env_of: Callable[[Config], Environment], folder: Folder, options: Options
    ) -> None:
        self.packs: dict[str, Seconds] = {}  # by name; those that could not be timed are left out
        self.untimed: dict[str, str] = {}  # why, by agent and environment
        self._planning, self._imports = time.process_time(), 0.0  # Each job repeats the trials' imports.
        torch.set_num_threads(options.threads)
        kinds = defaultdict(list)
        for pack in sorted(packs, key=lambda pack: -pack.work):
            kinds[_kind_of(pack)].append(pack)
        trials, spent = defaultdict[str, list[Trial]](list), 0.0
        for alike in _in_turn(list(kinds.values())):
            first = alike[0].first
            own, name = trials[first.agent], f"agent={first.agent} on env={first.env}"
            if own and spent > _BUDGET:
                trial = min(own, key=lambda trial: _distance(alike[0], trial.pack))
            elif name in self.untimed and spent > _BUDGET:
                continue
            else:
                clock = Stopwatch(LONGEST_TRIAL)
                try:
                    own.append(trial := trial_of(alike[0], env_of(first.config), options.device, clock))
                except UntimedError as why:
                    self.untimed.setdefault(name, str(why))
                    continue
                finally:
                    spent, self._imports = spent + clock.spent, self._imports + clock.one_off["imports"]
            self.packs |= {pack.name: _scaled(trial, pack, folder) for pack in alike}

    def total(self, jobs: list[list[str]], at_once: int) -> Seconds:
        """Jobs that list the same packs share them, as each takes the next that is free."""
        walls = [[self.packs[name].wall for name in job if name in self.packs] for job in jobs]
        is_shared = len(jobs) > 1 and jobs[0] == jobs[1]
        ends = [self._planning + self._imports] * at_once
        for seconds in walls[0] if is_shared else map(sum, walls):
            heapq.heapreplace(ends, ends[0] + seconds)
        cpu = self._planning + len(jobs) * self._imports + sum(one.cpu for one in self.packs.values())
        return Seconds(cpu, max(ends))


def _kind_of(pack: Pack) -> str:
    """Packs of one kind share a trial. Real-valued settings seldom change the time."""
    first = pack.first
    shaping = {key: value for key, value in first.settings.items() if not isinstance(value, float)}
    lanes = len(pack.runs).bit_length()
    return json.dumps([first.agent, first.env, first.horizon, vars(first.cost), shaping, lanes])


def _in_turn(kinds: list[list[Pack]]) -> list[list[Pack]]:
    """Every agent comes once before any comes twice, and likewise each of its environments."""
    seen, turns = defaultdict[object, int](int), {}
    for pack, *_ in kinds:
        seen[pair := (pack.first.agent, pack.first.env)] += 1
        seen[pack.first.agent] += seen[pair] == 1
        turns[pack.name] = seen[pair], seen[pack.first.agent]
    return sorted(kinds, key=lambda alike: turns[alike[0].name])


def _distance(pack: Pack, other: Pack) -> tuple[bool, bool, float]:
    differences = pack.first.evaluation != other.first.evaluation, pack.first.env != other.first.env
    return *differences, abs(math.log(pack.work / other.work))


def _scaled(trial: Trial, pack: Pack, folder: Folder) -> Seconds:
    share = pack.work / trial.pack.work * _unplayed(pack, folder)
    once = trial.setting_up + len(pack.runs) * (_RUN_SECONDS + _ROW_SECONDS * pack.first.horizon)
    return Seconds(once + share * trial.playing.cpu, once + share * trial.playing.wall)


def _unplayed(pack: Pack, folder: Folder) -> float:
    """The share of its rounds that lie past its checkpoint."""
    lock = PackLock(folder, pack.name) if folder.work.is_dir() else None
    beat = lock.heartbeat() if lock and lock.checkpoint.exists() else None
    return max(1 - beat.round / pack.first.horizon, 0) if beat else 1
