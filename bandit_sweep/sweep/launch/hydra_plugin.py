"""The bridge to launcher plugins that we do not drive ourselves. It alone needs Hydra's internals."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext

from bandit_sweep.config.keys import escape_interpolations
from bandit_sweep.config.paths import PRIMARY


def launch_with_hydra(launcher: dict[str, Any], folder: Path, job: Callable[[int], None], jobs: int) -> None:
    """Call `job` with 0, 1, ... Each call composes a config only to learn its number."""

    def task(config: Any) -> None:
        job(config.job)

    # Each job composes this again, so it names nothing that may be edited meanwhile.
    quoted = QuotedString(escape_interpolations(str(folder)), Quote.single).with_quotes()
    config = hydra.compose(PRIMARY, [f"hydra.sweep.dir={quoted}"], return_hydra_config=True)
    with_launcher = copy.deepcopy(config)
    with_launcher.hydra.launcher = launcher
    context = HydraContext(config_loader=GlobalHydra.instance().config_loader(), callbacks=Callbacks())
    plugin = Plugins.instance().instantiate_launcher(context, task, with_launcher)
    # Hydra 1.4 insists that a job's config equals the one that its launcher holds.
    plugin.setup(hydra_context=context, task_function=task, config=config)
    for result in plugin.launch([[f"+job={index}"] for index in range(jobs)], initial_job_idx=0):
        if result.status is JobStatus.FAILED:
            raise result._return_value
