"""Ways in which people, Windows and spreadsheets save a frame. Each gives a file's name and content."""

import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def numbers_as(frame, group, point):
    marks = {ord(","): group, ord("."): point}
    floats = frame.select_dtypes(float)
    return frame.assign(**floats.map(lambda number: f"{number:,.2f}".translate(marks), na_action="ignore"))


def with_totals(frame, label="Total", column=0):
    totals = frame.sum(numeric_only=True).round(2).to_dict() | {frame.columns[column]: label}
    return pd.concat([frame.astype(object), pd.DataFrame([totals], dtype=object)])


def workbook(frame, above=(), below=(), notes_first=False):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    for row in [*above, list(frame.columns), *rows, *below]:
        book.active.append(row)
    book.create_sheet("Read me", 0 if notes_first else 1).append(["Exported in May"])
    book.save(saved)
    return saved.getvalue()


def zipped(**members):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


def records(frame):
    """A missing cell has no key."""
    return [{name: cell for name, cell in row.items() if pd.notna(cell)} for row in frame.to_dict("records")]


def german(frame):
    return text(numbers_as(frame, ".", ","), sep=";", lineterminator="\r\n")


# With each, a part of what the reader should say that it decided; or None, if it should say nothing.
WAYS = {
    "clean": ("csv", text, None),
    "utf-16": ("txt", lambda frame: text(frame, sep="\t").encode("utf-16"), "read as utf-16"),
    "cp1252": ("csv", lambda frame: text(frame).encode("cp1252"), "read as cp1252"),
    "xlsx": ("xlsx", workbook, "the table is on the sheet 'Sheet'"),
    "xlsx with all": (
        "XLSX",
        lambda frame: workbook(with_totals(frame), [["Report"], []], [[], ["Source: shop"]], True),
        "the header is row 3",
    ),
    "json lines": ("jsonl", lambda frame: "\n".join(map(json.dumps, records(frame))), None),
    "json list": ("json", lambda frame: frame.to_json(orient="records", indent=2), None),
    "lines named json": (
        "json.gz",
        lambda f: gzip.compress(f.to_json(orient="records", lines=True).encode()),
        None,
    ),
    "zip": ("csv.zip", lambda frame: zipped(**{"a/b.csv": text(frame), "__MACOSX/a/._b.csv": "\0"}), None),
    "sep line": ("csv", lambda frame: "sep=;\n" + text(frame, sep=";"), None),
    "title": ("csv", lambda frame: "Sales; May, 2024\n\n" + text(frame), "the header is line 3"),
    "padded title": ("csv", lambda frame: "Sales;;;\n;;;\n" + text(frame, sep=";"), "the header is line 3"),
    "comments": ("csv", lambda frame: f"# From: shop\n{text(frame)}# The end\n", "a note ('# The end')"),
    "decimal comma": ("csv", lambda frame: text(frame, sep=";", decimal=","), "decimal comma"),
    "quoted decimal comma": ("csv", lambda frame: text(frame, decimal=","), "decimal comma"),
    "points between thousands": ("csv", german, "decimal comma"),
    "spaces between thousands": ("csv", lambda f: text(numbers_as(f, " ", ","), sep=";"), "decimal comma"),
    "commas between thousands": ("csv", lambda frame: text(numbers_as(frame, ",", ".")), None),
    "database's nulls": ("tsv", lambda frame: text(frame, sep="\t", na_rep="\\N"), None),
    "totals": ("csv", lambda frame: text(with_totals(frame)), "left out as totals ('Total')"),
    "totals in the last column": ("csv", lambda frame: text(with_totals(frame, "Sum:", -1)), "('Sum:')"),
    "totals on top": ("csv", lambda f: text(with_totals(f).iloc[[-1, *range(len(f))]]), "line 2 is left out"),
    "totals in parquet": ("parquet", lambda f: with_totals(f).infer_objects().to_parquet(), "as totals"),
    "header again": ("csv", lambda frame: text(frame[:2]) + text(frame[2:]), "the header recurs in 1 line"),
    "german excel": (
        "csv",
        lambda f: f"sep=;\nKunden\n\n{german(with_totals(f, 'Gesamt').infer_objects())};;;\n".encode(
            "cp1252"
        ),
        "left out as totals ('Gesamt')",
    ),
}
