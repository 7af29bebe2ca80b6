"""The command line. Each command imports only what it needs, so that the light ones start at once."""

import argparse
import io
import os
import shlex
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from bandit_sweep.core.streams import outlive_readers
from bandit_sweep.errors import InputError

PROGRAM = "python -m bandit_sweep"

HELP = f"""\
Compare contextual bandits over data sets, settings and seeds.

  {PROGRAM} [KEY=VALUE ...] [-m] [--config-dir DIR]
  {PROGRAM} COMMAND ...

Examples
  {PROGRAM} agent=npr env=covertype model.width=16,32,64 -m
  {PROGRAM} agent=linucb,neural_ucb env=shuttle 'seed=range(10)' tune=true -m
  {PROGRAM} +experiment=uci hydra/launcher=slurm_gpu detach=true -m

Commands
  list                        the agents, environments, experiments and presets
  fetch ENV [KEY=VALUE ...]   download and parse an environment's data
  status DIR                  counts, progress, and the cause of each failure
  resume DIR [KEY=VALUE ...]  finish what is missing; retry=true also plays failed runs again
  report DIR [DIR ...]        write report/index.html; --style FILE sets names, order and size
  choose POLICY ROWS          a policy's arm for each row of a file; --into FILE, --epsilon E
  upload DIR                  send finished runs to Weights & Biases

Keys
  agent, env, model, update   choices from `list`; a setting of one is agent.NAME, model.width, ...
  seed, rounds                rounds defaults to the environment's horizon
  tune=true                   expand each agent over its own grid
  trials=N                    with tune=true: N trials from each agent's ranges instead
  save_policy=true            keep what each run on a table or a log has learned
  keep_rows=true              let those policies hold training rows and users' records
  dry_run=true                print the plan and its time, and start no run
  device                      auto, cpu, cuda or cuda:N
  wandb.mode                  auto, online, offline or disabled
  hydra/launcher              basic, local (every core), slurm_cpu or slurm_gpu
  hydra.sweep.dir             the output folder; by default a new one under multirun/

Options
  -m, --multirun              sweep over values such as a,b,c or range(10)
  --config-dir DIR            also look for YAML in DIR/agent, DIR/env, DIR/experiment, ...
  --cfg job --resolve         print every key and its value, for the choices given
  --hydra-help                Hydra's own options
"""

_HYDRA_FLAGS = {"--cfg", "-c", "--info", "-i", "--hydra-help", "--shell-completion", "-sc"}


def main(arguments: list[str]) -> int:
    # Idle BLAS threads spin, and a sweep's jobs would fight over cores. It must be set before NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    outlive_readers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names may not fit the terminal's encoding
    try:
        if arguments and arguments[0] in _COMMANDS:
            name, *rest = arguments
            given = _parser(name, _COMMANDS[name]).parse_intermixed_args(rest)
            return import_module(f"bandit_sweep.commands.{name}").main(**vars(given)) or 0
        return _sweep(arguments)
    except (InputError, OSError) as error:
        message = f"error: {' '.join(str(error).splitlines())}"
        print(message, *getattr(error, "__notes__", ()), sep="\n  ", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _directory(text: str) -> Path:
    path = Path(text).expanduser().resolve()
    if not path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return path


def _path(text: str) -> Path:
    return Path(text).expanduser()


_Arguments = dict[str, dict[str, Any]]  # argparse's options, keyed by an argument's space-separated names
_FOLDER: _Arguments = {"path": {"metavar": "DIR"}}
_CONFIG_DIR: _Arguments = {
    "--config-dir -cd": {"type": _directory, "action": "append", "default": [], "metavar": "DIR"}
}
_OVERRIDES: _Arguments = _CONFIG_DIR | {
    "overrides": {"nargs": "*", "default": [], "metavar": "KEY=VALUE"},
    "--multirun -m": {"action": "store_true"},
}
# The function `main` in each command's own file takes these arguments, and may return an exit status.
_COMMANDS: dict[str, _Arguments] = {
    "list": _CONFIG_DIR,
    "fetch": {"env": {"metavar": "ENV", "help": "one environment, or several as a,b,c"}} | _OVERRIDES,
    "status": _FOLDER,
    "resume": _FOLDER | _OVERRIDES,
    "report": {
        "paths": {"nargs": "+", "metavar": "DIR"},
        "--into": {"type": Path, "metavar": "DIR", "help": "by default, report/ in the first folder"},
        "--style": {
            "type": Path,
            "metavar": "FILE",
            "help": "display names, order, selection and figure size",
        },
    },
    "choose": {
        "policy": {"type": _path, "metavar": "POLICY", "help": "its file, or a run's or sweep's folder"},
        "rows": {"type": _path, "metavar": "ROWS", "help": "a CSV, TSV or Parquet file"},
        "keys": {
            "nargs": "*",
            "default": [],
            "metavar": "env.KEY=VALUE",
            "help": "env.users=FILE, and how ROWS was saved",
        },
        "--into": {"type": _path, "metavar": "FILE", "help": "in the format that its name asks for"},
        "--epsilon": {"type": float, "default": 0.0, "help": "the chance of a uniform arm"},
        "--explore": {"action": "store_true", "help": "follow the agent's own rule"},
        "--seed": {"type": int, "help": "draw the same random numbers again"},
        "--trust": {"action": "store_true", "help": "let the policy of a user's class run its code"},
    },
    "upload": _FOLDER | {"settings": {"nargs": "*", "default": [], "metavar": "wandb.KEY=NAME"}},
}


def _parser(command: str, accepted: _Arguments) -> _Parser:
    parser = _Parser(prog=f"{PROGRAM} {command}".strip(), allow_abbrev=False)
    for names, options in accepted.items():
        parser.add_argument(*names.split(), **options)
    return parser


def _sweep(arguments: list[str]) -> int:
    flags = {argument.partition("=")[0] for argument in arguments}
    if flags & {"--help", "-h"}:
        print(HELP, end="")
        return 0
    if "--version" in flags:
        from importlib.metadata import version

        print(f"bandit_sweep {version('bandit-sweep')}")
        return 0
    if flags & _HYDRA_FLAGS:
        from bandit_sweep.sweep.compose.composer import hand_to_hydra

        hand_to_hydra(arguments, _parser("", _CONFIG_DIR).parse_known_args(arguments)[0].config_dir)
        return 0
    given = _parser("", _OVERRIDES).parse_intermixed_args(arguments)
    for word in given.overrides:
        if "=" not in word and not word.startswith("~"):
            raise InputError(f"{word}: should be KEY=VALUE, or first, a command: {', '.join(_COMMANDS)}")
    from bandit_sweep.commands.sweep import sweep

    return sweep(given.overrides, given.config_dir, given.multirun, f"{PROGRAM} {shlex.join(arguments)}")
