"""Describes every variant, and merges those that would play alike. Nothing here touches the output folder."""

import dataclasses
from collections import defaultdict

from bandit_sweep.config.build import build_agent
from bandit_sweep.config.describe import Describer
from bandit_sweep.config.description import RunDescription, digest
from bandit_sweep.config.keys import AGENT_GROUPS
from bandit_sweep.config.lane_settings import lane_keys
from bandit_sweep.envs.shared.base import Environment, LiveEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.results.plan import Pack, PlannedRun
from bandit_sweep.sweep import code_digests
from bandit_sweep.sweep.compose.expand import Variant
from bandit_sweep.sweep.compose.grids import Grid
from bandit_sweep.sweep.plan.each_env import for_each_env


class Planner(Describer):
    """Gives a `Pack` for all runs that can be lanes of one computation: `packing` cuts them to size."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command
        self.downloads: dict[str, None] = {}
        self.unchecked: list[Variant] = []  # in a dry run, those whose data would have to be downloaded

    def plan(self, variants: list[Variant], typed: Grid, dry_run: bool) -> list[Pack]:
        for variant in variants:  # all of them first: a bad setting should not have to wait for a download
            self._check_settings(variant)
        missing = {env: env.downloads() for env in self._envs.values()}
        self.downloads = dict.fromkeys(file for files in missing.values() for file in files)
        at_hand: list[Variant] = []
        for variant in variants:
            (self.unchecked if dry_run and missing[self.env(variant.config)] else at_hand).append(variant)
        for_each_env(at_hand, lambda one: self._loaded(self.env(one.config), one.config["rounds"]))
        alike: dict[str, list[tuple[RunDescription, list[int]]]] = defaultdict(list)
        for variant in at_hand:
            description = self.describe(variant.choices, variant.config, variant.tuned)
            self.check_budget(description, variant.seeds)
            alike[description.name].append((description, variant.seeds))
        together: dict[str, list[PlannedRun]] = defaultdict(list)
        for runs in map(_merged, alike.values()):
            first = runs[0].description
            together[_what_lanes_share(first, self.env(first.config))] += runs
        packs = [self._pack(runs) for runs in together.values()]
        if not self.unchecked:
            self._warn_of_unused(typed, packs)
        return packs

    def _check_settings(self, variant: Variant) -> None:
        try:
            self.env(variant.config)
            resumable = build_agent(variant.config).resumable
        except InputError:
            raise
        except Exception as error:  # a user's constructor
            chosen = " ".join(f"{group}={name}" for group, name in variant.choices.items())
            raise InputError(f"{chosen} cannot be built: {error!r}") from error
        if not resumable:
            agent = variant.choices["agent"]
            self.warnings[f"agent={agent} cannot save its state: if stopped, it restarts from round 0"] = None

    def _pack(self, runs: list[PlannedRun]) -> Pack:
        first = runs[0].description
        sources = code_digests.sources(first.settings)
        return Pack(first.name, runs, sources, digest(sources), self._command)

    def _warn_of_unused(self, typed: Grid, packs: list[Pack]) -> None:
        used = {key for pack in packs for key in pack.first.settings}
        for key, axis in typed.items():
            of_agent = key.startswith(AGENT_GROUPS) and "prefers" not in key
            if of_agent and ".".join(key.split(".")[:2]) not in used:
                self.warnings[f"{axis} changes nothing, as no agent of this sweep uses {key}"] = None


def _merged(same: list[tuple[RunDescription, list[int]]]) -> list[PlannedRun]:
    """Variants with the same name are one variant, so each of their seeds is played once."""
    description = dataclasses.replace(same[0][0], tuned=sorted({k for one, _ in same for k in one.tuned}))
    return [PlannedRun(description, seed) for seed in sorted({s for _, seeds in same for s in seeds})]


def _what_lanes_share(run: RunDescription, env: Environment) -> str:
    """A digest of all but the values in which lanes may differ."""
    free = lane_keys(build_agent(run.config)) | (
        env.lane_keys() if isinstance(env, LiveEnvironment) else set()
    )
    fixed = {key: None if key in free else value for key, value in run.settings.items()}
    return digest([run.agent, run.env, run.data.checksum, run.rounds, vars(run.cost), fixed, sorted(free)])
