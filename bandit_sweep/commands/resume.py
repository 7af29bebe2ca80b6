"""`resume`: finish what a folder's plans still lack, from the configs as they were planned.

If the code has changed but no finished run used the old code, it goes ahead: old checkpoints are dropped, and
failed runs are played again. A run is never played on changed data, for which a new command makes new runs.
"""

import re
from pathlib import Path

from hydra.core.override_parser.types import Override

from bandit_sweep.config.keys import flat, patched, unknown_key
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.results.statuses import run_statuses
from bandit_sweep.sweep.compose.composer import Composer, composing, launcher_in, options_in, refer_to
from bandit_sweep.sweep.compose.grids import read_command_line
from bandit_sweep.sweep.launch.launchers import launcher_for
from bandit_sweep.sweep.options import OPTION_KEYS, read_options
from bandit_sweep.sweep.worker.job import restore_surroundings

_ONE_COMMAND_ONLY = ("dry_run", "detach", "retry", "allow_changed_code")  # `resume` does not inherit these


def main(path: str, overrides: list[str], config_dir: list[Path], multirun: bool) -> int:
    """The launcher and options are the last command's, except those that `overrides` name."""
    folder = Folder.existing(path)
    plans = read_plans(folder)
    if not plans:
        raise InputError(f"{path} holds no plan, as its command was stopped early: run that command again")
    restore_surroundings(plans)
    module_dirs = list(dict.fromkeys(home for plan in reversed(plans) for home in plan.module_dirs))
    with composing(config_dir) as composer:
        given = _resume_overrides(composer, overrides)
        inherited = {key: value for key, value in plans[-1].options.items() if key not in _ONE_COMMAND_ONLY}
        refer_to(config := composer.compose([]))
        chosen = options_in(config) | inherited | {"hydra": {"launcher": plans[-1].launcher}}
        if "hydra/launcher" in given:
            threads = given["threads"].value() if "threads" in given else chosen["threads"]
            named = [f"hydra/launcher={given.pop('hydra/launcher').value()}", f"threads={threads}"]
            chosen["hydra"] = {"launcher": launcher_in(composer.compose(named))}
        known = {key for key, _ in flat(chosen)}
        for key, override in given.items():
            if key not in known and not (override.is_add() or override.is_force_add()):
                raise unknown_key(str(override.input_line), known)
            chosen = patched(chosen, key, override.value())
        options = read_options(chosen)
        launcher = launcher_for(chosen["hydra"]["launcher"])

        from bandit_sweep.commands.session import Session

        packs = {run.pack.name for run in run_statuses(folder, plans) if run.status != "finished"}
        with launcher.standing_by(len(packs), options):
            return Session(options, launcher, module_dirs).run(folder)


def _resume_overrides(composer: Composer, overrides: list[str]) -> dict[str, Override]:
    line = read_command_line(composer, overrides)
    given = {override.key_or_group: override for override in map(composer.parse, line.shared)}
    for key in [*line.axes, *given]:
        if key.partition(".")[0] not in OPTION_KEYS and not re.match(r"hydra[./]launcher", key):
            raise InputError(
                f"{key} cannot change, as resume plays the runs as planned; it takes hydra/launcher, "
                f"hydra.launcher.*, {', '.join(OPTION_KEYS)}. "
                "To add runs, repeat the sweep with hydra.sweep.dir=DIR"
            )
    return given
