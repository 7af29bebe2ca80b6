"""Tables as people save them: the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bandit_sweep
from bandit_sweep.data import limits, text_input
from bandit_sweep.data.user_tables import names
from bandit_sweep.data.user_tables.text_table import TextTable
from bandit_sweep.errors import InputError

CLEAN = """\
age,net income,city,plan
34,1234.5,Zürich,basic
51,-0.25,New York,pro
29,870,Zürich,pro
45,2000,Oslo,max
"""
X = [[34, 0, 0, 1, 1234.5, 1], [51, 1, 0, 0, -0.25, 1], [29, 0, 0, 1, 870, 1], [45, 0, 1, 0, 2000, 1]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def parquet(frame):
    return frame.to_parquet()


FRAME = pd.read_csv(io.StringIO(CLEAN))
SAME = {
    "clean": (CLEAN, {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {"file": "data.tsv"}),
    "bars": (CLEAN.replace(",", "|"), {}),
    "bom": ("\ufeff" + CLEAN, {}),
    "crlf": (CLEAN.replace("\n", "\r\n"), {}),
    "mixed ends": (CLEAN.replace("\n", "\r", 2).replace("pro\n", "pro\r\n").rstrip(), {}),
    "empty rows": ("\n" + CLEAN.replace("pro\n", 'pro\n\n  \n,,,\n,\n"","","",""\n'), {}),
    "trailing separators": (each_line(lambda line: line + ",,"), {}),
    "trailing separator in the header": (CLEAN.replace("plan", "plan,"), {}),
    "trailing separator in rows": (each_line(lambda line: line + ",").replace("plan,", "plan"), {}),
    "column order": (each_line(lambda line: ",".join(line.split(",")[::-1])), {}),
    "names": (CLEAN.replace("age,net income,city,plan", " AGE ,Net  Income,City, Plan "), {}),
    "wrapped name": (CLEAN.replace(",", ";").replace("age", '"age,\nin years"'), {}),
    "inches": (CLEAN.replace("age", 'age"'), {}),
    "quotes": (each_line(lambda line: '"' + line.replace(",", '","') + '"'), {}),
    "spaces": (CLEAN.replace(",", ", "), {}),
    "spaces and quotes": (each_line(lambda line: '"' + line.replace(",", '", "') + '"'), {}),
    "spelt numbers": (CLEAN.replace("34,1234.5", "+34.0,1.2345E3").replace("-0.25", "\u2212.25"), {}),
    "accents apart": (CLEAN.replace("ü", unicodedata.normalize("NFD", "ü"), 1), {}),
    "pandas index": (FRAME.to_csv(), {}),
    "gzip": (gzip.compress(CLEAN.encode()), {"file": "DATA.CSV.GZ"}),
    "parquet": (parquet(FRAME.astype({"city": "category"}).set_axis([5, 1, 9, 2])), {"file": "d.parquet"}),
    "odd path": (CLEAN, {"file": "a=b/it's [1]*.csv"}),
    "title": ('Report "A,,,\n\n' + CLEAN, {"header_line": 3}),
    "no header": (CLEAN.split("\n", 1)[1], {"header_line": 0, "label": 4, "columns": [0, 4, 1, 2, 3, 5]}),
    "decimal commas": (GERMAN.replace("1234", "1.234").replace("2000", "2\xa0000"), {"decimal": "comma"}),
    "thousands": (CLEAN.replace("1234.5", '"1,234.5"'), {"decimal": "point"}),
    "separator": (CLEAN.replace(",", ";").replace("age", "age, in, years, old"), {"separator": "semicolon"}),
    "cp1252": (CLEAN.replace("age", "age €").encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "names as words": (CLEAN.replace("net income", "Net_Income"), {"features": ["age", "city", "netIncome"]}),
    "full width": (CLEAN.replace("1234.5", "\uff11\uff12\uff13\uff14\uff0e\uff15"), {}),
    "utf-16 with no mark": (CLEAN.encode("utf-16-be"), {}),
    "psql": (CLEAN.replace(",", " | ").replace("plan\n", "plan\n-----+-----+--+--\n") + "(4 rows)\n", {}),
    "joined files": ("\ufeff" + CLEAN.replace("29,", "\ufeffage,net income,city,plan\n29,") + "\x1a", {}),
    "slips": (CLEAN.replace("Zürich,pro", "ZÜRICH ,pro."), {}),
    "two rows of names": (",Customer,,Sales\n" + CLEAN, {}),
    "details above": ("Label,plan\nRows,4\n\n" + CLEAN, {}),
    "spellings": (CLEAN.replace("Zürich,pro", "ZÜRICH, Pro"), {"spellings": "merge"}),
    "ignored": (each_line(lambda line: line + ",x"), {"ignore": "x"}),
    "label as a category": (CLEAN, {"categorical": ["plan", "city"]}),
}


@pytest.mark.parametrize("name", SAME)
def test_it_reads_as_the_clean_file(table, name):
    content, keys = SAME[name]
    keys = dict(keys)
    order = keys.pop("columns", range(6))
    env = table(content, **keys)
    assert env.rows.x.tolist() == np.array(X)[:, order].tolist()
    assert env.rows.outcomes.tolist() == [0, 2, 2, 1]
    assert env.describe().arm_names == ["basic", "max", "pro"]


def many(cell, rows=60):
    return "x,plan\n" + "".join(f"{cell(row)},{row % 2}\n" for row in range(rows))


SPREAD = "\n" + CLEAN.replace("New York,pro", '"New\nYork",pro\n')  # its rows are not its lines
WIDE = "x,y,plan\n" + "".join(f"{n},{n},{n % 2}\n" for n in range(6000))
REFUSED = {
    "title named": (
        "Sales,,,\n" + CLEAN,
        {"header_line": 1},
        "If line 2 is the header, set env.header_line=2",
    ),
    "a class for the label": (CLEAN, {"label": "pro"}, "env.label=pro: .* it has 'age', 'net income'"),
    "a lone class for the label": (CLEAN, {"label": "max"}, "env.label=max: .* it has 'age', 'net income'"),
    "no labels": ("x,plan\n1,\n2,n/a\n", {}, "'plan' has no label in any row"),
    "cut last line": (CLEAN + "52", {}, "line 6: only 1 of"),
    "no header": (CLEAN.split("\n", 1)[1], {}, "env.header_line=0"),
    "spaces apart": (CLEAN.replace(",", " "), {}, "env.separator"),
    "wrong decimal": (CLEAN, {"decimal": "comma"}, "line 2.*'1234.5'.*env.decimal"),
    "bad grouping": (GERMAN, {"decimal": "point"}, "line 2.*'1234,5'.*env.decimal"),
    "not utf-8": (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "line 2: not utf-8.*env.encoding"),
    "two encodings": (CLEAN.encode() + b"1,2,K\xf6ln,pro", {}, "as cp1252 it holds 'ZÃ¼rich'"),
    "a NUL": (CLEAN.replace("Oslo", "Oslo\0"), {}, "line 5: not utf-8.*env.encoding"),
    "not utf-16": (CLEAN, {"encoding": "utf-16"}, "not utf-16.*env.encoding"),
    "no encoding": (CLEAN, {"encoding": "hex"}, "env.encoding=hex: should name"),
    "stray word": (SPREAD.replace("29", "about 29"), {}, "line 7: column 'age'.*env.missing"),
    "late stray word": (many(lambda row: row / 7 if row != 2500 else "-", 3000), {}, "line 2502.*'-'"),
    "mostly a word": (many(lambda row: "unknown" if row % 5 else row), {}, "line 3.*'unknown'.*env.missing"),
    "two lines": (CLEAN.replace("870", '"8\n\x1b[2J"'), {}, r"line 4: .*'8\\n\\x1b.*empty the cell"),
    "infinity": (CLEAN.replace("870", "1e999"), {}, "line 4.*finite"),
    "short row": (CLEAN.replace("\n29,870", "\n\n29"), {}, "line 5: only 3 of the header's 4"),
    "long row": (CLEAN.replace("870", "8,70"), {}, "line 4: more cells"),
    "open quote": (CLEAN.replace("New", '"New'), {}, "line 3: a quote is not closed"),
    "open quote in the header": (CLEAN.replace("plan", '"plan'), {}, "line 1: a quote is not closed"),
    "identifier": (many(lambda row: f"u{row}"), {}, "'x' has 60 different.*env.ignore.*env.categorical"),
    "identifiers": (many(lambda row: f"u{row % 1200}", 4000), {}, "'x' has over 1,000 different"),
    "one class": ("x,plan\n1,a\n2,a\n", {}, "env.label=plan: every row has 'a'"),
    "measured label": (many(lambda row: row / 7), {"label": "x"}, "60 classes in 60 rows"),
    "thousands of classes": (many(lambda row: row % 2000, 6000), {"label": "x"}, "limit is 1,000"),
    "too wide": (WIDE, {"categorical": ["x", "y"]}, "12,001 features.*10,000"),
    "too many columns": (",".join(map(str, range(10_001))), {}, "10,001 columns"),
    "long line": (CLEAN + "x" * 1_000_001, {}, "line 6: over the limit"),
    "empty": ("", {}, "is empty"),
    "blank": ("\n,,\n", {}, "is empty"),
    "header only": ("age,plan\n", {}, "no rows"),
    "no values": ("x,plan\n,a\n,b\n", {}, "every cell of 'x' is missing"),
    "same name": (CLEAN.replace("city", "age"), {}, "columns 1 and 3 are both called 'age'"),
    "unknown column": (CLEAN, {"features": ["agee"]}, "env.features=agee.*it has 'age', 'net income'"),
    "label as a feature": (CLEAN, {"features": ["age", "PLAN"]}, "env.label and env.features both"),
    "stray category": (CLEAN, {"features": "age", "categorical": "city"}, "env.categorical=city"),
    "no outcome": (CLEAN, {"label": None}, "exactly one of env.label"),
    "one reward": (CLEAN, {"label": None, "rewards": "age"}, "env.rewards: should name 2"),
    "text reward": (CLEAN, {"label": None, "rewards": ["age", "city"]}, "line 2: column 'city'"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], {"file": "d.csv.gz"}, "cannot be read whole"),
    "cut parquet": (parquet(FRAME)[:-9], {"file": "d.parquet"}, "cannot be read as Parquet"),
    "lists": (parquet(FRAME.assign(age=[["old"]] * 4)), {"file": "d.parquet"}, "'age' holds a list"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_in_one_line_that_names_the_cause(table, name):
    content, keys, message = REFUSED[name]
    with pytest.raises(InputError, match=message) as refusal:
        table(content, **keys)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("marker", ["", "n/a", " NA ", "#DIV/0!", "#WERT!", "?", "NaN"])
def test_a_missing_number_is_the_mean_and_a_flag(table, marker):
    env = table(f"x,c,plan\n1,u,a\n{marker},{marker},b\n5,u,a\n")
    assert env.describe().details["coding"]["features"] == ["c missing", "c=u", "x", "x missing", "intercept"]
    assert env.rows.x.tolist() == [[0, 1, 1, 0, 1], [1, 0, 3, 1, 1], [0, 1, 5, 0, 1]]
    assert env.notes() == [
        "data.csv: 3 rows, 2 arms ('a', 'b')",
        "columns: 1 numeric ('x'), 1 categorical ('c'); missing cells: 2; encoded features: 5",
    ]


def test_the_keys_that_messages_name_settle_the_matter(table):
    assert table("x,plan\n1,a\n-,b\n3,a\n", missing="-").rows.x[:, 0].tolist() == [1, 2, 3]
    assert table("x,plan\n1,NA\n2,EU\n", missing=[]).describe().arm_names == ["EU", "NA"]
    assert table("x,plan\n1,a\n2,A\n3,a \n", spellings="keep").describe().arm_names == ["A", "a", "a "]
    assert table("x,plan\n1,a\n2,b\n3+,a\n", categorical="x").rows.x.shape == (3, 4)


@pytest.mark.parametrize(
    ("content", "keys", "warning"),
    [
        (many(lambda row: row), {}, "only counts the rows"),
        (many(lambda row: "aA"[row % 3 % 2]), {}, "'A' as well as 'a'"),
        (many(lambda row: ["0123", "123"][row % 3 % 2]), {}, "leading zeros"),
        (many(lambda row: f"d{row % 150}", 600), {}, "150 categories"),
        (many(lambda row: row // 30), {"label": "x", "shuffle": False}, "sorted"),
        (many(lambda row: ["18-24", "25-34", "65+"][row % 3]), {}, None),
    ],
    ids=["row numbers", "case", "codes", "many categories", "sorted", "bands"],
)
def test_what_may_be_a_mistake_is_warned_of(table, content, keys, warning):
    warnings = table(content, **keys).warnings()
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_rows_without_a_label_are_left_out_and_counted(table):
    env = table("x,plan\n1,a\noops,\n3,b\n4,NA\n5,\\N\n6,a\n")
    assert (env.rows.x[:, 0].tolist(), env.rows.outcomes.tolist()) == ([1, 3, 6], [0, 1, 0])
    assert "3 rows without a label left out" in env.notes()[0]


@pytest.mark.parametrize("agent", ["linucb", "neural_ts", "tree_ucb", "auto"])
def test_a_table_of_rewards_needs_no_features(save, agent):
    rng = np.random.default_rng(0)
    path = save(a=rng.binomial(1, 0.1, 300), b=rng.binomial(1, 0.9, 300))
    run = bandit_sweep.run(agent, "table", settings={"env.path": path, "env.rewards": ["a", "b"]})
    assert run.rounds["arm"][200:].mean() > 0.8
    assert run.policy(run.summary["run"][0]).select(pd.DataFrame(index=[0, 1]))["arm"].tolist() == ["b", "b"]


def test_rewards_pay_what_the_file_says(table, play):
    env = table("x,b,a\n1,0.5,2\n2,TRUE,-1\n3,4,3\n", label=None, rewards=["A", "b"], shuffle=False)
    assert env.describe().arm_names == ["a", "b"]
    paid = np.array([[2, 0.5], [-1, 1], [3, 4]])
    for run in play("uniform", env, range(4)):
        assert run["reward"].tolist() == paid[range(3), run["arm"]].tolist()
        assert run["regret"].tolist() == (paid.max(1) - run["reward"]).tolist()


def test_a_changed_file_is_parsed_again_and_an_unchanged_one_is_not(table, monkeypatch):
    assert table(CLEAN).rows.x[0, 0] == 34
    assert table(CLEAN.replace("34,", "35,")).rows.x[0, 0] == 35
    monkeypatch.setattr(TextTable, "batches", None)
    assert table(CLEAN).rows.x[0, 0] == 34


def test_an_interrupted_parse_leaves_nothing_to_read(table, monkeypatch):
    def interrupted(writer, *_):
        writer.append("x", np.zeros((1, 1), np.float32))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("bandit_sweep.envs.table.encode_features", interrupted)
        table(CLEAN, file="interrupted.csv")
    assert table(CLEAN, file="interrupted.csv").rows.x.tolist() == X


def test_blocks_and_batches_change_nothing(table, monkeypatch):
    text = "x,c,plan\n" + "".join(f"{row / 8},c{9 - row // 500},{row // 2000}\n" for row in range(5000))
    whole = table(text).rows
    monkeypatch.setattr(text_input, "_BLOCK", 1000)
    monkeypatch.setattr(limits, "BATCH_CELLS", 3000)
    np.testing.assert_equal(table(text, file="pieces.csv").rows[:2], whole[:2])
    with pytest.raises(InputError, match="line 5002: column 'x'"):
        table(text + "oops,c1,1\n")
    with pytest.raises(InputError, match="line 5002: only 2"):
        table(text + "1,c1\n")


def test_a_large_file_says_that_it_is_being_read(table, monkeypatch, capsys):
    monkeypatch.setattr(text_input, "_LARGE", 0)
    table(CLEAN, file="plain.csv")
    assert "Parsing plain.csv" in capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    table(CLEAN, file="[red]bar.csv")
    assert "Parsing [red]bar.csv" in capsys.readouterr().err


TEXT = st.text("ab'\",;\n\\$=<é#{%-", max_size=6).map(lambda text: f"t{text}t")


@settings(derandomize=True, max_examples=20, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(TEXT, min_size=2, max_size=2, unique_by=names.fold),
    st.lists(
        st.tuples(st.floats(width=32, allow_nan=False, allow_infinity=False), TEXT),
        min_size=2,
        unique_by=lambda row: names.fold(row[1]),
        max_size=8,
    ),
    st.sampled_from(",;\t"),
)
def test_any_names_and_cells_come_back_as_written(table, names, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows([names, *rows])
    env = table(text.getvalue(), label=names[1])
    arms = env.describe().arm_names
    assert [(x, arms[arm]) for x, arm in zip(env.rows.x[:, 0], env.rows.outcomes, strict=True)] == rows


LOG = """\
when,Item,click,chance,age
mon,hat,1,0.75,30
tue,shoe,0,0.25,41
wed,hat,no,0.75,52
thu,hat,0,0.75,9
"""


@pytest.fixture
def log(make_env, save):
    def log(content=LOG, items=None, **keys):
        keys = {"arm": "item", "reward": "click", "features": "age", "propensity": "chance"} | keys
        items = items and save(items, "items.csv")
        env = make_env("logged", path=save(content), items=items, scaling="none", evaluation="replay", **keys)
        env.problem(None)
        return env.log

    return log


def test_a_log_is_read_by_the_same_rules(log):
    saved = ("\ufeffExport\n" + LOG.replace(",", ";").replace(".", ",").replace("\n", ";\r\n\r\n")).encode()
    for read in (log(), log(saved), log(saved, header_line=2, decimal="comma")):
        assert read.users.tolist() == [[30, 1], [41, 1], [52, 1], [9, 1]]
        assert (read.shown.tolist(), read.schema.arm_names) == ([0, 1, 0, 0], ["hat", "shoe"])
        assert (read.rewards.tolist(), read.propensities.tolist()) == ([1, 0, 0, 0], [0.75, 0.25, 0.75, 0.75])
    assert log(features=[]).users.tolist() == [[1]] * 4
    both = log(items="item,size,name\nshoe,2,x\nhat,7,y\n", item_features="size", categorical=["size", "age"])
    items = both.schema.products.item_factors[1:, :3]  # those of the user's first feature
    assert (items.tolist(), both.users.shape) == ([[0, 1, 1], [1, 0, 1]], (4, 5))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"propensity": None}, "exactly one of env.propensity"),
        ({"logging": "uniform"}, "exactly one of env.propensity"),
        ({"features": ["age", "click"]}, "env.reward and env.features both"),
        ({"content": LOG.replace("0.25", "0")}, "line 3: column 'chance' holds 0"),
        ({"content": LOG.replace("0.25", "25")}, "line 3: column 'chance' holds 25"),
        ({"content": LOG.replace("no", "")}, "line 4: column 'click' is empty"),
        ({"content": LOG.replace("no", "1e30")}, "'click' holds 1e"),
        ({"content": LOG.replace("shoe", "hat")}, "every row has 'hat'"),
        ({"pool": 3}, "env.pool=3: should be at most 2"),
        ({"pool": 1}, "env.pool=1: .* 2"),
        ({"items": "item,v\nhat,1\n"}, "no row for 'shoe'"),
        ({"items": "item,v\nhat,1\nshoe,2\nhat,3\n"}, "items.csv, line 4: a second row for 'hat'"),
        ({"items": "item\nhat\nshoe\n"}, "should have a column of features"),
        ({"items": "id,v\nhat,1\nshoe,2\n"}, "env.arm=item: items.csv has no such column"),
        ({"item_features": "v"}, "env.items, which is not set"),
    ],
)
def test_a_faulty_log_is_refused(log, keys, message):
    with pytest.raises(InputError, match=message):
        log(**keys)
