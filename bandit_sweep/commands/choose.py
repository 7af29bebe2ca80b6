"""`choose`: a saved policy's arm for each row of a file."""

import gzip
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from bandit_sweep.core.messages import count, warn
from bandit_sweep.data.text_input import NUMBER
from bandit_sweep.data.user_tables.file_settings import PARQUET
from bandit_sweep.errors import InputError
from bandit_sweep.policies.file_choices import PATH_KEYS, choices_for
from bandit_sweep.policies.policy import load_policy
from bandit_sweep.policies.saving import save_file
from bandit_sweep.results.folder import Folder, belongs_to_a_sweep
from bandit_sweep.results.summary import inert

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_JSON = (".json", ".jsonl")


def main(policy: Path, rows: Path, keys: list[str], into: Path | None, trust: bool, **rule: Any) -> None:
    """`rule` holds `epsilon`, `explore` and `seed`."""
    given = dict(map(_key, keys))
    if Folder(policy).marker.is_file():  # A sweep's folder stands for the policy that its verdict ships.
        from bandit_sweep.report.analysis.verdict import judge_folders, verdict_that_ships

        policy = verdict_that_ships(judge_folders([policy])).policy_file or policy
    if into:
        _check_destination(into, [rows, policy, Path(given.get("env.users") or rows).expanduser()])
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *place, **more: warn(str(message))
        chosen = choices_for(load_policy(policy, trust=trust), rows, given, **rule)
    if into is None:
        sys.stdout.buffer.write(
            _written(chosen, ".csv")
        )  # UTF-8 in any locale, or an arm's name could change
        return
    content = _written(chosen, _format_of(into))
    save_file(into, gzip.compress(content, mtime=0) if into.suffix.lower() == ".gz" else content)
    if into.is_file():
        print(f"Wrote {count(len(chosen), 'choice')} to {into}")


def _format_of(into: Path) -> str:
    return Path(into.name.lower().removesuffix(".gz")).suffix


def _check_destination(into: Path, read: list[Path]) -> None:
    if into.exists() and any(path.exists() and into.samefile(path) for path in read):
        raise InputError(f"--into {into} would overwrite what is being read: name another file")
    if into.is_dir() or not into.parent.is_dir():
        raise InputError(f"--into {into}: should name a file, in a folder that exists")
    if belongs_to_a_sweep(into):
        raise InputError(f"--into {into} would overwrite one of a sweep's own files: name another file")
    if _format_of(into) not in (*_SEPARATORS, *_JSON) and into.suffix.lower() not in PARQUET:
        raise InputError(
            f"--into {into}: that format is not written. The name should end in .csv, .tsv, .json or .jsonl, "
            "with or without .gz, or in .parquet"
        )


def _written(chosen: pd.DataFrame, suffix: str) -> bytes:
    if suffix in PARQUET:
        return bytes(chosen.to_parquet(index=False))
    if suffix in _JSON:
        return str(chosen.to_json(orient="records", lines=suffix == ".jsonl", double_precision=15)).encode()
    guarded = {name: inert(name) for name in set(chosen["arm"]) if not re.fullmatch(NUMBER, name)}
    if changed := sorted(name for name, cell in guarded.items() if cell != name):
        warn(
            f"an arm such as {changed[0]!r} is written after an apostrophe, or a spreadsheet would run "
            "it; --into FILE.parquet keeps every name as it is"
        )
    chosen["arm"] = [guarded.get(name, name) for name in chosen["arm"].tolist()]
    return str(chosen.to_csv(sep=_SEPARATORS[suffix], index=False, lineterminator="\n")).encode()


def _key(word: str) -> tuple[str, Any]:
    key, equals, value = word.partition("=")
    try:
        if equals:
            return key, value if key in PATH_KEYS else yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise InputError(f"{word}: should be KEY=VALUE, as in env.decimal=comma or \"env.missing=[na, '?']\"")
