"""How fast a user's table is read in each format, and how fast a file that swells is refused.

Each file is read by a fresh process, into an empty cache. One that swells is read under a cap on memory.
`python -m benchmarks.saved_tables 100000` makes the table that many rows long.
"""

import gzip
import io
import os
import resource
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.large_files import in_fresh_process

SPARE_BYTES = 10**9  # that a process may take beyond what it has once the libraries are loaded
SHEET = "xl/worksheets/sheet1.xml"


def write_tables(folder, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)).round(4), columns=list("abcdef"))
    frame = frame.assign(
        age=rng.integers(18, 90, rows),
        income=rng.lognormal(10, 1, rows).round(2),
        city=rng.choice(["Oslo", "Zürich", "New York"], rows),
        device=rng.choice(["phone", "tablet", "laptop"], rows),
        plan=rng.choice(["basic", "max", "pro"], rows),
    )
    frame.to_csv(folder / "clean.csv", index=False)
    totals = pd.DataFrame([frame.sum(numeric_only=True)]).assign(plan="Total")
    german = pd.concat([frame, totals]).to_csv(index=False, sep=";", decimal=",")
    (folder / "german.csv").write_text(f"Kunden\n\n{german}", "cp1252")
    frame.to_parquet(folder / "table.parquet")
    frame.to_json(folder / "table.jsonl", orient="records", lines=True)
    frame[: rows // 10].to_excel(folder / "tenth.xlsx", index=False)


def write_workbook(path, rows, times):
    """A header, then the XML of some `rows` so many times."""
    pd.DataFrame({"age": [], "plan": []}).to_excel(small := io.BytesIO(), index=False)
    with zipfile.ZipFile(small) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        for name in set(source.namelist()) - {SHEET}:
            book.writestr(name, source.read(name))
        start, end, rest = source.read(SHEET).partition(b"</sheetData>")
        with book.open(SHEET, "w", force_zip64=True) as sheet:
            sheet.writelines([start, *[rows] * times, end, rest])


def write_swelling_files(folder):
    rows = b"31,pro\n" * 10**6
    (folder / "swells.csv.gz").write_bytes(gzip.compress(b"age,plan\n") + gzip.compress(rows) * 3000)
    with (
        zipfile.ZipFile(folder / "swells.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("table.csv", "w", force_zip64=True) as member,
    ):
        member.writelines([b"age,plan\n", *[rows] * 300])
    write_workbook(folder / "swells.xlsx", b"<row><c><v>31</v></c><c><v>1</v></c></row>" * 10**5, 250)
    write_workbook(folder / "far_cell.xlsx", b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>', 1)


def read(path, capped):
    """CPU seconds, the peak in gigabytes, and the outcome."""
    import psutil

    from bandit_sweep.api.run import compose
    from bandit_sweep.config.build import build_env
    from bandit_sweep.errors import InputError

    groups = {"agent": "linucb", "env": "table", "model": "mlp", "update": "adam"}
    env = build_env(compose(groups, {"env.path": str(path), "env.label": "plan"}))
    if capped:
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + SPARE_BYTES,) * 2)
    start = time.process_time()
    try:
        outcome = f"{env.problem(None).rounds:,} rows"
    except InputError as error:
        outcome = str(error)[:70]
    seconds = time.process_time() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, outcome


def main(rows):
    os.environ["OMP_NUM_THREADS"] = "1"
    for write, arguments in (write_tables, [rows]), (write_swelling_files, []):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            os.environ["BANDIT_SWEEP_CACHE"] = cache
            in_fresh_process(write, Path(folder), *arguments)
            for path in sorted(Path(folder).iterdir()):
                seconds, peak, outcome = in_fresh_process(read, path, write is write_swelling_files)
                size = path.stat().st_size / 1e6
                print(
                    f"{path.name:<16}{size:>6.1f} MB{seconds:>7.1f} s{peak:>6.2f} GB  {outcome}", flush=True
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10**6)
