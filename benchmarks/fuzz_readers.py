"""Fuzzes the readers of users' tables: `python -m benchmarks.fuzz_readers SEEDS FIRST_SEED`.

Each seed saves a random table in a random way, which must be read back as it was. The file is then damaged in
several ways, and read as a table, as a log and for `choose`: each must give a result or a one-line error.
"""

import contextlib
import io
import os
import random
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

from omegaconf import OmegaConf

from bandit_sweep.config.build import build_env
from bandit_sweep.config.paths import CONF
from bandit_sweep.errors import InputError
from bandit_sweep.features.new_files import open_new_file
from benchmarks._dialects import comes_back, random_table, saved_at_random

DAMAGES, PATIENCE = 4, 20  # for each seed; seconds
FINE = {"read", "ambiguous", "plain"}
PIECES = [
    *"\",;|\t\n\r\0[]{}()%$-.\\'",
    *["\ufeff", "\\ud800", "1e999", "9" * 5000, "[" * 2000, "Total", "plan", "sep=;\n", "# ", "NA", "null"],
    *["['pro', 'basic']", '{"a": {"b": []}}', "\n\n", ",,,,", "<c/>", "<row r='9'/>", "²", "٣"],
]
DEFAULTS = {
    name: OmegaConf.to_container(OmegaConf.load(CONF / f"env/{name}.yaml")) for name in ("table", "logged")
}


def damaged(content, rng):
    """Mostly within a zip or a workbook, since damage to its packing is found at once."""
    if content.startswith(b"PK") and rng.random() < 0.7:
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(saved := io.BytesIO(), "w") as new:
            hit = rng.choice([name for name in old.namelist() for _ in range(1 + 5 * ("sheet" in name))])
            for name in old.namelist():
                new.writestr(name, damaged(old.read(name), rng) if name == hit else old.read(name))
        return saved.getvalue()
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at = rng.randint(0, len(content))
        piece = rng.choice([rng.choice(PIECES).encode()] * 4 + [b"", rng.randbytes(1), content[at : at + 40]])
        content = content[:at] + piece + content[at + rng.choice([0, 0, 0, 0, 1, 1, 5, 30, len(content)]) :]
    return content


def readers(table, rng):
    """Ways to read a file that should hold the `table`."""
    numeric = [
        name for name, cells in table.columns.items() if all(isinstance(one, Decimal) for one in cells)
    ]
    reward = (numeric or list(table.columns))[0]
    features = [name for name in table.columns if name != reward]
    log = {"arm": "plan", "reward": reward, "features": features, "logging": "uniform"}
    log["offered"] = rng.choice([None, None, "plan", *features[:1]])
    trained = []

    def as_table(path):
        env = build_env({"env": DEFAULTS["table"] | {"path": str(path), "label": "plan"}})
        env.problem(None)
        trained.append(env.schema)

    def as_log(path):
        build_env({"env": DEFAULTS["logged"] | log | {"path": str(path)}}).read()

    def as_new_rows(path):
        for schema in trained[:1]:
            schema.read(open_new_file(path, schema.saved, {}, schema.column_names, keeps_empty_rows=True))

    return as_table, as_log, as_new_rows


def outcome(name, function, *arguments):
    signal.alarm(PATIENCE)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            return function(*arguments) or "read"
    except InputError as error:
        return f"message of several lines: {error!r}" if "\n" in str(error) else "refused"
    except Exception:
        print(name, traceback.format_exc(limit=-3), flush=True)
        return "traceback or hang"
    finally:
        signal.alarm(0)


def give_up(*_):
    raise RuntimeWarning(f"no end after {PATIENCE} seconds")


def main(seeds=1000, first=0):
    signal.signal(signal.SIGALRM, give_up)
    warnings.simplefilter("error", RuntimeWarning)
    whole, broken = Counter(), Counter()
    for seed in range(first, first + seeds):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["BANDIT_SWEEP_CACHE"] = f"{folder}/cache"
            table = random_table(rng := random.Random(seed))
            name, content = saved_at_random(table, rng)
            (path := Path(folder, name)).write_bytes(content)
            whole[found := outcome(f"seed {seed}", comes_back, table, path)] += 1
            if found not in FINE:
                print(f"seed {seed}: {found}", flush=True)
            ways = readers(table, rng)
            outcome(f"seed {seed}", ways[0], path)
            for turn in range(DAMAGES):
                (path := Path(folder, f"{turn}{name}")).write_bytes(damaged(content, rng))
                broken.update((way.__name__, outcome(f"seed {seed}", way, path)) for way in ways)
    print(f"whole files: {dict(whole)}\nreadings of damaged files: {dict(broken)}")
    return int(bool(whole.keys() - FINE or {end for _, end in broken} - {"read", "refused"}))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
