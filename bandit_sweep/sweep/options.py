"""The top-level keys that say how a sweep is run, and hold for all its runs."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic

from bandit_sweep.core.settings import Positive, PositiveCount, checked, settings


@settings
class Wandb:
    mode: Literal["auto", "online", "offline", "disabled"]
    project: str | None
    entity: str | None


@settings
class Options:
    device: str
    dry_run: bool
    report: bool
    save_policy: bool
    keep_rows: bool
    wandb: Wandb
    detach: bool
    retry: bool
    allow_changed_code: bool
    max_jobs: Annotated[PositiveCount, pydantic.Field(le=1000)]  # SLURM's default MaxArraySize is 1001
    max_lanes: PositiveCount | None
    pack_gb: Positive | None
    threads: PositiveCount
    checkpoint_seconds: Positive

    @property
    def wants_policies(self) -> bool:
        return self.save_policy or self.keep_rows


OPTION_KEYS = tuple(field.name for field in dataclasses.fields(Options))


def read_options(config: Mapping[str, Any]) -> Options:
    return checked(Options, "", {key: config[key] for key in OPTION_KEYS if key in config})
