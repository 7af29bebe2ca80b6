"""`choose`: a saved policy's arm for each row of a file."""

import re
import sys
import warnings
from pathlib import Path
from typing import Any

import yaml

from bandit_sweep.core.messages import count, warn
from bandit_sweep.data.text_input import NUMBER
from bandit_sweep.data.user_tables.file_settings import PARQUET
from bandit_sweep.errors import InputError
from bandit_sweep.policies.file_choices import choices_for
from bandit_sweep.policies.policy import load_policy
from bandit_sweep.results.folder import Folder, replacing
from bandit_sweep.results.summary import inert


def main(policy: Path, rows: Path, keys: list[str], into: Path | None, trust: bool, **rule: Any) -> None:
    """`rule` holds `epsilon`, `explore` and `seed`."""
    if Folder(policy).marker.is_file():  # A sweep's folder stands for the policy that its verdict ships.
        from bandit_sweep.report.analysis.verdict import judge_folders, verdict_that_ships

        policy = verdict_that_ships(judge_folders([policy])).policy_file or policy
    if into and into.exists() and any(path.exists() and into.samefile(path) for path in (rows, policy)):
        raise InputError(f"--into {into} would overwrite what is being read: name another file")
    if into and (into.is_dir() or not into.parent.is_dir()):
        raise InputError(f"--into {into}: should name a file, in a folder that exists")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *place, **more: warn(str(message))
        chosen = choices_for(load_policy(policy, trust=trust), rows, dict(map(_key, keys)), **rule)
    if into and into.suffix.lower() in PARQUET:
        content = chosen.to_parquet(index=False)
    else:
        guarded = {name: inert(name) for name in set(chosen["arm"]) if not re.fullmatch(NUMBER, name)}
        if changed := sorted(name for name, cell in guarded.items() if cell != name):
            warn(
                f"an arm such as {changed[0]!r} is written after an apostrophe, or a spreadsheet would run "
                "it; --into FILE.parquet keeps every name as it is"
            )
        chosen["arm"] = [guarded.get(name, name) for name in chosen["arm"].tolist()]
        content = chosen.to_csv(index=False, lineterminator="\n").encode()
    if into is None:
        sys.stdout.buffer.write(content)  # UTF-8 in any locale, or an arm's name could change
        return
    with replacing(into) as file:
        file.write(content)
    print(f"Wrote {count(len(chosen), 'choice')} to {into}")


def _key(word: str) -> tuple[str, Any]:
    key, equals, value = word.partition("=")
    try:
        if equals:
            return key, yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise InputError(f"{word}: should be KEY=VALUE, as in env.decimal=comma or \"env.missing=[na, '?']\"")
