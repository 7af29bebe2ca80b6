"""`fetch`: download and parse environments' data ahead of time."""

from pathlib import Path

from bandit_sweep.sweep.compose.command_config import command_config
from bandit_sweep.sweep.compose.composer import composing, make_importable
from bandit_sweep.sweep.compose.expand import Variant, variants_of
from bandit_sweep.sweep.compose.grids import read_command_line
from bandit_sweep.sweep.plan.each_env import env_label, for_each_env


def main(env: str, overrides: list[str], config_dir: list[Path], multirun: bool) -> None:
    make_importable(config_dir)
    with composing(config_dir) as composer:
        line = read_command_line(composer, [f"env={env.removeprefix('env=')}", *overrides])
        variants = variants_of(composer, command_config(composer, line), line)

    from bandit_sweep.config.build import build_env

    def prepare(variant: Variant) -> None:
        env = build_env(variant.config)
        problem = env.problem(None)
        for note in env.notes():
            print(note)
        size = f"{problem.arms} arms, {problem.features:,} features, {problem.rounds:,} rounds"
        print(f"{env_label(variant)} is ready: {size}.", flush=True)

    for_each_env(variants, prepare)
