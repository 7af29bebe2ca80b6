"""What is particular to archives, workbooks, JSON and Parquet."""

import datetime
import gzip
import io
import json
import re
import uuid
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ways_to_save import workbook, zipped

from bandit_sweep.data import limits
from bandit_sweep.errors import InputError
from benchmarks.saved_tables import SHEET, write_workbook

SMALL = "x,plan\n1,a\n2,b\n"


def test_a_first_accent_far_down_a_file_tells_its_encoding(table):
    content = "x,plan\n" + "1,hat\n2,cap\n" * 30_000 + "3,café"
    for encoding in "cp1252", "utf-8":
        assert table(content.encode(encoding)).describe().arm_names == ["café", "cap", "hat"]


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.zip", "jsonl.gz"])
def test_an_archive_that_swells_is_refused_before_it_is_parsed(table, suffix):
    content = bytes(limits.SMALL_FILE + 2**20)  # Parsing would refuse it otherwise.
    packed = zipped(**{"d.csv": content}) if suffix == "csv.zip" else gzip.compress(content, 1)
    with pytest.raises(InputError, match=r"swells to over 100 times.*unpack it yourself"):
        table(packed, f"d.{suffix}")


def test_a_workbook_that_swells_is_refused(table, tmp_path):
    write_workbook(path := tmp_path / "made.xlsx", b"<row/>" * 10**5, 10)
    with pytest.raises(InputError, match=r"swells to over 100 times.*save the table as CSV"):
        table(path.read_bytes(), "rows.xlsx")
    shared = workbook(pd.DataFrame({"x": "x" * 32_000, "plan": ["a", "b"] * 800}))
    with pytest.raises(InputError, match="swells"):
        table(shared, "texts.xlsx")
    write_workbook(path, b'<row r="999999999"><c r="A999999999"><v>1</v></c></row>', 1)
    with pytest.raises(InputError, match="over 1,048,576 rows"):
        table(path.read_bytes(), "far.xlsx")


def bzipped():
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("d.csv", SMALL)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (zipped(a=SMALL, b=SMALL), "d.zip", "holds 2 files: unpack it"),
        (zipped(**{"d.xlsx": "PK"}), "d.zip", "packed already"),
        (zipped(a=SMALL)[:-9], "d.zip", "cannot be read whole"),
        (bzipped(), "d.zip", "another method than deflate"),
        (SMALL, "d.xlsx", "cannot be read as a workbook"),
        (SMALL, "d.xls", "save the table as CSV, .xlsx"),
        ('{"x": 1, "plan": "a"}\n\n{"x": 2,\n', "d.jsonl", "line 3: not JSON"),
        ('[{"x": 1, "plan": "a"},\n]', "d.json", "line 2: not JSON"),
        ('[{"x": 1, "plan": "a"}, [2]]', "d.json", r"record 2 holds '\[2\]'"),
        ('[{"x": 1, "plan": "a"}, {"x": "?!", "plan": "b"}]', "d.json", "record 2: column 'x' holds"),
        ("[" * 10**5, "d.json", "nesting too deep"),
        ("[]", "d.json", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_is_named(table, content, name, message):
    with pytest.raises(InputError, match=message):
        table(content, name)


@pytest.mark.parametrize("decimal", [None, "comma"])
@pytest.mark.parametrize("suffix", ["xlsx", "json"])
def test_stored_numbers_are_never_read_as_text(table, suffix, decimal):
    frame = pd.DataFrame({"a": [1.125, 200, "n/a"], "b": ["1,5", "2", "1.000"], "plan": [7, 8, 7]})
    content = workbook(frame) if suffix == "xlsx" else frame.to_json(orient="records")
    env = table(content, f"d.{suffix}", decimal=decimal)
    assert env.rows.x[:, :3].tolist() == [[1.125, 0, 1.5], [200, 0, 2], [100.5625, 1, 1000]]
    assert env.describe().arm_names == ["7", "8"]


def test_a_sheet_is_read_as_it_is_seen(table):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    day = datetime.datetime(2024, 5, 1)
    for row in [
        [],
        [None, "x", "plan"],
        [None, True, day, None, "a remark"],
        [],
        [None, False, day.replace(hour=9)],
    ]:
        book.active.append(row)
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.save(saved)
    env = table(saved.getvalue(), "d.xlsx")
    assert env.describe().arm_names == ["2024-05-01", "2024-05-01 09:00:00"]
    assert env.describe().details["coding"]["categorical"] == {"x": ["false", "true"]}
    with pytest.raises(InputError, match=r"env\.sheet=May: .* no such sheet; it has 'Sheet'"):
        table(saved.getvalue(), "d.xlsx", sheet="May")


def test_a_merged_cell_fills_its_rows(table):
    frame = pd.DataFrame({"plan": ["a", "a", "a", "b", "b"], "x": range(5), "y": [7, None, 7, 7, 7]})
    frame.set_index(["plan", "x"]).to_excel(saved := io.BytesIO())
    env = table(saved.getvalue(), "d.xlsx")
    assert (env.rows.outcomes.tolist(), env.rows.x[:, 2].tolist()) == ([0, 0, 0, 1, 1], [0, 1, 0, 0, 0])


def test_a_formula_that_was_never_calculated_is_not_taken_for_a_value(table):
    frame = pd.DataFrame({"x": [1, 2], "twice": ["=2*A2", "=2*A3"], "plan": ["a", "b"]})
    content = workbook(frame, below=[["=SUM(A2:A3)", "=SUBTOTAL(109,B2:B3)"]])
    assert table(content, "d.xlsx", ignore="twice").rows.x[:, 0].tolist() == [1, 2]
    with pytest.raises(InputError, match=r"row 2: column 'twice' .* never calculated"):
        table(content, "d.xlsx")
    with zipfile.ZipFile(io.BytesIO(content)) as book:  # As a spreadsheet saves it, with each value.
        parts = {name: book.read(name).decode().replace('fullCalcOnLoad="1"', "") for name in book.namelist()}
    for value in 2, 4, 3, 6:
        parts[SHEET] = re.sub("<v ?/>|<v></v>", f"<v>{value}</v>", parts[SHEET], count=1)
    assert table(zipped(**parts), "d.xlsx").rows.x[:2, :2].tolist() == [[2, 1], [4, 2]]


def test_one_workbook_may_hold_a_log_its_items_and_its_users(make_env, tmp_path):
    sheets = {
        "items": {"item": ["hat", "cap"], "price": [1, 2]},
        "log": {"user": ["u", "v"], "item": ["hat", "cap"], "click": [0, 1]},
        "users": {"user": ["v", "u"], "age": [30, 40]},
    }
    with pd.ExcelWriter(path := tmp_path / "all.xlsx") as book:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(book, sheet_name=name, index=False)
    keys = {"arm": "item", "reward": "click", "unit": "user", "logging": "uniform", "scaling": "none"}
    log = make_env("logged", path=path, items=path, users=path, features="age", **keys).read()
    assert (log.users[:, 0].tolist(), log.schema.items.encoding.names[0]) == ([40, 30], "price")


@pytest.mark.parametrize("orient", ["columns", "table"])
def test_pandas_other_forms_of_json_are_read(table, orient):
    env = table(pd.read_csv(io.StringIO(SMALL)).to_json(orient=orient), "d.json", features="x")
    assert env.rows.x[:, 0].tolist() == [1, 2]


def test_json_keeps_long_identifiers_and_opens_inner_records(table):
    users = [{"age": 30}, None, {"age": 50}]
    lines = [json.dumps({"user": user, "plan": 2**60 + row}) for row, user in enumerate(users)]
    env = table("\n".join(lines), "d.ndjson")
    assert env.describe().arm_names == [str(2**60 + row) for row in range(3)]
    assert env.describe().details["coding"]["features"] == ["user.age", "user.age missing", "intercept"]


@pytest.mark.parametrize("in_the_files", [False, True])
def test_a_partitions_key_stays_as_it_is_written(make_env, save, tmp_path, in_the_files):
    for x, plan in enumerate(["007", "010", "a b"]):
        part = pd.DataFrame({"x": [x, x]} | ({"plan": plan} if in_the_files else {}))
        save(part.to_parquet(), f"parts/plan={plan.replace(' ', '%20')}/0.parquet")
    env = make_env("table", path=tmp_path / "parts", label="plan")
    assert (env.describe().arm_names, env.rows.outcomes.tolist()) == (
        ["007", "010", "a b"],
        [0, 0, 1, 1, 2, 2],
    )


def test_a_number_that_is_a_key_and_a_column_too_is_read(make_env, save, tmp_path):
    for day in 1, 2:
        save(pd.DataFrame({"day": day, "plan": ["a", "b"]}).to_parquet(), f"parts/day={day}/0.parquet")
    env = make_env("table", path=tmp_path / "parts", label="plan", scaling="none")
    assert env.rows.x[:, 0].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("store_schema", [False, True])
def test_uuids_are_read(table, store_schema):
    ids = [uuid.UUID(int=2**128 - 1), uuid.UUID(int=2**127)]
    plans = pa.array([one.bytes for one in ids], pa.uuid())
    pq.write_table(pa.table({"x": [1, 2], "plan": plans}), saved := io.BytesIO(), store_schema=store_schema)
    assert set(table(saved.getvalue(), "d.parquet").describe().arm_names) == set(map(str, ids))
