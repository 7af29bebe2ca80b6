"""Goes through a sweep's environments to the end, so that one message names all that cannot be used."""

from collections.abc import Callable

from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.expand import Variant


def env_label(variant: Variant) -> str:
    """The choice of `env`, and the key that picks its table."""
    env = variant.config["env"]
    table = [f"env.{key}={env[key]}" for key in ("name", "id", "path") if env.get(key) is not None]
    return " ".join([variant.choices["env"], *table])


def for_each_env(variants: list[Variant], work: Callable[[Variant], object]) -> None:
    distinct = {repr([variant.config["env"], variant.config["rounds"]]): variant for variant in variants}
    several = len(set(map(env_label, distinct.values()))) > 1
    faults: dict[str, None] = {}
    for variant in distinct.values():
        try:
            work(variant)
        except InputError as error:
            faults[f"{error} (env={env_label(variant)})" if several else str(error)] = None
    if len(faults) == 1:
        raise InputError(*faults)
    if faults:
        summary = InputError(f"{len(faults)} environments cannot be used:")
        for fault in faults:
            summary.add_note(fault)
        raise summary
