"""A sweep or a single run, which is what the command line does when it names no command."""

import gc
from pathlib import Path

from bandit_sweep.core.messages import warn
from bandit_sweep.sweep.compose.command_config import command_config, is_multirun
from bandit_sweep.sweep.compose.composer import composing, launcher_in, make_importable, options_in
from bandit_sweep.sweep.compose.expand import naming_ranges, variants_of
from bandit_sweep.sweep.compose.grids import read_command_line
from bandit_sweep.sweep.launch.launchers import launcher_for
from bandit_sweep.sweep.options import read_options
from bandit_sweep.sweep.plan.output_folder import named_folder


def sweep(overrides: list[str], config_dirs: list[Path], multirun: bool, command: str) -> int:
    with composing(config_dirs) as composer:
        line = read_command_line(composer, overrides)
        config = command_config(composer, line)
        multirun = is_multirun(config, line, multirun)
        options = read_options(options_in(config))
        launcher = launcher_for(launcher_in(config))
        folder, new = named_folder(config, multirun)
        # Expanding a user's file imports the class that it names, which has to wait until jobs are forked.
        variants = [] if composer.finds_users_files(line.shared) else variants_of(composer, config, line)

        gc.disable()  # imported modules stay in use, so collecting garbage here only costs time
        from bandit_sweep.commands.session import Session
        from bandit_sweep.sweep.plan.planner import Planner  # torch loads only for a valid command line

        gc.freeze()
        gc.enable()
        with launcher.standing_by(sum(len(one.seeds) for one in variants) or options.max_jobs, options):
            session = Session(options, launcher, make_importable(config_dirs))
            variants = variants or variants_of(composer, config, line)
            planner = Planner(command)
            with naming_ranges(variants):
                planned = planner.plan(variants, line.axes, options.dry_run)
            for note in planner.notes:
                print(note)
            for warning in planner.warnings:
                warn(warning)
            status = session.run(folder, new, planned, planner)
        if options.dry_run:
            print(f"Downloads: {', '.join(planner.downloads) or 'none'}")
            if more := sum(len(variant.seeds) for variant in planner.unchecked):
                print(f"Up to {more:,} more runs need those, and are not counted above; `fetch` gets them.")
        return status
