"""Random tables, saved in random ways. The tests read a few of them back, and `fuzz_readers` many."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
import zipfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import openpyxl

from bandit_sweep.data.user_tables.file_settings import PLAIN_CSV
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.errors import InputError
from bandit_sweep.features.column_types import WantedColumn, read_columns

NAMES = [
    "age",
    "net income",
    "Größe",
    "score (a, b)",
    "visits",
    "x_1",
    "q;2",
    'disc 12"',
    "city",
    "2024 sales",
]
WORDS = ["Oslo", "Zürich", "New York", "São Paulo", "a, b", "c; d", 'the "Mill"', "two\nlines", "it's", "x|y"]
TITLES = ["Customers", "Report; May, 2024", "# Exported: 2024-05-01", "plan", "Source: shop", ""]
TOTALS = ["Total", "Grand Total", "Summe", "TOTAL:", "Yhteensä", ""]


class MadeUpTable(NamedTuple):
    columns: dict[str, list]  # Decimal numbers or words, with None for a gap
    labels: list[str]


def random_table(rng):
    rows, columns = rng.randint(12, 40), {}
    for place, name in enumerate(rng.sample(NAMES, rng.randint(1, 5))):
        if place and rng.random() < 0.4:
            words = rng.sample(WORDS, 3)
            cells = [rng.choice(words) for _ in range(rows)]
        else:
            most, places = 10 ** rng.randint(1, 7), rng.choice([0, 0, 1, 2, 2, 3, 4])
            least = -most * (place > 0 and rng.random() < 0.3)
            cells = [Decimal(rng.randint(least or 1, most)).scaleb(-places) for _ in range(rows)]
        gaps = rng.sample(range(rows), rng.choice([0, 0, 2]))
        columns[name] = [None if row in gaps else cell for row, cell in enumerate(cells)]
    return MadeUpTable(
        columns, [["basic", "pro", "écharpe"][row % 3] for row in rng.sample(range(rows), rows)]
    )


def saved_at_random(table, rng):
    """A file's name and content. Its labels are in the column `plan`."""
    columns = list(table.columns.items())
    columns.insert(rng.randint(0, len(columns)), ("plan", table.labels))
    header, rows = (
        [name for name, _ in columns],
        [*map(list, zip(*(cells for _, cells in columns), strict=True))],
    )
    form = rng.choice(["text"] * 6 + ["json", "xlsx"])
    if form == "json":
        records = [{name: _typed(cell) for name, cell in zip(header, row, strict=True)} for row in rows]
        dumps = json.JSONEncoder(ensure_ascii=rng.random() < 0.5).encode
        text = "\n".join(map(dumps, records)) if rng.random() < 0.5 else dumps(records)
        return _packed(rng.choice(["t.json", "t.jsonl"]), text.encode(rng.choice(["utf-8", "utf-16"])), rng)
    if rng.random() < 0.3:
        totals = [_sum(cells) for _, cells in columns]
        totals[header.index("plan")] = rng.choice(TOTALS) or None
        rows.insert(rng.choice([0, len(rows), len(rows)]), totals)
    if rng.random() < 0.3:
        rows.insert(rng.randint(1, len(rows) - 1), [])
    titles = [[title] for title in rng.sample(TITLES, rng.choice([0, 0, 1, 3]))]
    sheet = [*titles, [name.upper() if name == "plan" else name for name in header], *rows]
    sheet += [[], ["Source: our own shop"]] * (rng.random() < 0.15)
    if form == "text":
        return _packed(rng.choice(["t.csv", "t.txt", "T.TSV"]), _as_text(sheet, len(header), rng), rng)
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in sheet:
        book.active.append([_typed(cell) for cell in row])
    book.create_sheet("Notes", rng.randint(0, 1)).append(["Read me first"])
    book.save(saved)
    return "t.xlsx", saved.getvalue()


def _sum(cells):
    numbers = [cell for cell in cells if isinstance(cell, Decimal)]
    return sum(numbers) if numbers else None


def _typed(cell):
    return float(cell) if isinstance(cell, Decimal) else cell


def _as_text(sheet, width, rng):
    separator, point = rng.choice(",,;;\t|"), rng.choice(".,")
    group = rng.choice(["", "", ".,"[point == "."], " ", "\N{NO-BREAK SPACE}", "'"])
    gap, unit = (
        rng.choice(["", "", "NA", "\\N", "#N/A", "NULL"]),
        rng.choice(["{}", "{}", "{}", "${}", "{} €"]),
    )
    padded, trailing = rng.random() < 0.5, [""] * (rng.random() < 0.2)

    def written(cell):
        if isinstance(cell, Decimal):
            return unit.format(f"{cell:,f}".translate({ord(","): group, ord("."): point}))
        return gap if cell is None else cell

    text, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text.write(f"sep={separator}\n" * (rng.random() < 0.1))
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([*map(written, row), *[""] * (width - len(row)) * padded, *trailing] for row in sheet)
    lines = text.getvalue().replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    return lines.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def _packed(name, content, rng):
    suffix = rng.choice([""] * 8 + [".gz", ".bz2", ".xz", ".zip"])
    if suffix != ".zip":
        packers = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
        return name + suffix, packers[suffix](content)
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"export/{name}", content)
        archive.writestr(f"__MACOSX/export/._{name}", b"\0\5\26\7")
    return "export.zip", saved.getvalue()


def read_back(path, **keys):
    """The table that training makes of a file, in the same form."""
    found = {"encoding": None, "header_line": None, "separator": None, "missing": ["na", "#n/a", "null"]}
    saved = replace(PLAIN_CSV, **found | keys)
    table = open_table(path, saved, ["plan"])
    label = table.find("env.label", "plan")
    asked = [WantedColumn("env.label", label, "label")]
    asked += [
        WantedColumn("env.features", at, "feature")
        for at, name in enumerate(table.names)
        if name and at != label
    ]
    with tempfile.TemporaryDirectory() as scratch:
        labels, *columns = read_columns(table, asked, saved, Path(scratch))[0]
        return MadeUpTable({column.name: _cells_of(column) for column in columns}, _cells_of(labels))


def _cells_of(column):
    if column.levels is None:
        return [None if value != value else Decimal(repr(value)) for value in column.values.tolist()]
    return [None if code < 0 else column.levels[code] for code in column.values]


def comes_back(table, path):
    """One of these: read; ambiguous, if it is refused for two meanings of which it is one; plain, if its
    points group thousands, but it is also a plain CSV file of decimals and is read so; or misread."""
    try:
        if (got := read_back(path)) == table:
            return "read"
    except InputError as error:
        if "which could be" not in str(error):
            raise
        got = None
    point, comma = (read_back(path, decimal=mark) for mark in ("point", "comma"))
    if got is None:
        return "ambiguous" if point != comma and table in (point, comma) else "misread"
    return (
        "plain" if (got, table) == (read_back(path, separator="comma", decimal="point"), comma) else "misread"
    )
