"""Tables that could be read without fault and still give a wrong number."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from bandit_sweep.errors import InputError

ROWS = 300
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": _rng.normal(size=ROWS).round(2), "note": "ok", "plan": _rng.choice(["basic", "max", "pro"], ROWS)}
)


def text(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def unquoted(frame, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in [frame.columns, *frame.to_numpy()])


@pytest.mark.parametrize(
    ("cell", "keys"),
    [
        ("-999.0", {"missing": [-999]}),
        ("-999", {"missing": -999.0}),
        ("-9.99e2", {"missing": ["-999"]}),
        ("-999,00", {"missing": [-999], "decimal": "comma"}),
        ("-99,50", {"missing": [-99.5], "decimal": "comma"}),
        ("9,999.0", {"missing": [9999], "decimal": "point"}),
    ],
)
def test_a_number_that_marks_a_missing_cell_is_compared_as_a_number(table, cell, keys):
    env = table(f"c;x;plan\n7;1;a\n{cell};{cell};b\n7;5;a\n", categorical="c", **keys)
    assert env.rows.x.tolist() == [[0, 1, 1, 0, 1], [1, 0, 3, 1, 1], [0, 1, 5, 0, 1]]


@pytest.mark.parametrize("order", [["x", "note", "plan"], ["note", "x", "plan"], ["x", "plan", "note"]])
@pytest.mark.parametrize(
    ("separator", "notes"),
    [
        ("\t", {10: '"Heroes', 200: 'vinyl 12"'}),
        (";", {10: '"Heroes', 11: '"Low" live'}),
        (",", dict.fromkeys(range(10, 290), '"')),
        (",", dict.fromkeys(range(10, 15), '"')),
        (",", {10: '"Heroes'}),
    ],
)
def test_a_stray_quote_that_swallows_rows_is_refused_with_its_line(table, order, separator, notes):
    frame = FRAME.assign(note=[notes.get(row, "ok") for row in range(ROWS)])[order]
    with pytest.raises(InputError, match=r"line 12: .*a quote is not closed"):
        table(unquoted(frame, separator), ignore="note")


def test_free_text_may_hold_lines_and_separators(table):
    notes = ["Dear Sir,\n\nthanks", "a\nb", "one, two\nthree, four", 'a 12" disc'] * (ROWS // 4)
    assert len(table(text(FRAME.assign(note=notes)), ignore="note").rows.x) == ROWS


def test_a_file_cut_inside_its_last_quotes_is_refused(table):
    with pytest.raises(InputError, match=f"line {ROWS + 1}: a quote is not closed"):
        table(text(quoting=csv.QUOTE_ALL)[:-3])


def test_spaces_before_a_label_count_where_spellings_are_kept(table):
    assert table("x,plan\n1,a\n2, a\n", spellings="keep").describe().arm_names == [" a", "a"]


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_parquets_numbers_are_never_read_as_text(table, decimal):
    frame = pd.DataFrame({"a": [1.125, 200, -999], "b": ["1", "2", "1.000" if decimal else "1000"]})
    env = table(frame.assign(plan=list("aba")).to_parquet(), "d.parquet", decimal=decimal, missing=[-999.0])
    assert env.rows.x[:, :3].tolist() == [[1.125, 0, 1], [200, 0, 2], [100.5625, 1, 1000]]
    assert env.warnings() == []


def test_a_number_that_could_name_either_column_must_be_quoted(table):
    content = "1.1,1.10,2.50,7,plan\n1,2,3,4,a\n5,6,7,8,b\n"
    for name, first in [("1.1", 1), ("1.10", 2), (7, 4)]:
        assert table(content, features=[name]).rows.x[0, 0] == first
    for keys in ({"features": [1.10]}, {"ignore": 1.10}, {"label": 1.10}, {"features": [2.50]}):
        with pytest.raises(InputError, match="Quote the name"):
            table(content, **keys)


@pytest.mark.parametrize(
    ("content", "keys", "named"),
    [
        (text() + "0.5,ok,other\n", {}, "1 of its 4 arms has hardly any rows ('other')"),
        (text() + "0.5,ok,ba", {}, "('ba')"),
        (text(FRAME.assign(x=FRAME.x.round(1) + 0)), {"label": "x"}, "arms have hardly any rows ('-3"),
        ("x,plan\n" + "".join(f"0,{row % 60}.5\n" for row in range(600)), {}, "60 of its 60 arms"),
    ],
    ids=["stray", "cut off", "measurement", "even measurement"],
)
def test_classes_with_hardly_any_rows_are_named(table, content, keys, named):
    (warning,) = table(content, **keys).warnings()
    assert named in warning


CODE = FRAME.plan.map({"basic": 2, "max": 0, "pro": 1})


@pytest.mark.parametrize(
    "leak",
    [
        FRAME.plan.str.upper(),
        CODE,
        CODE + FRAME.x / 10,
        CODE.mask(FRAME.index < 2, 1),
        CODE.replace(0, np.nan),
    ],
    ids=["text", "code", "blurred", "with slips", "with gaps"],
)
def test_a_feature_that_decides_the_label_is_named(table, leak):
    (warning,) = table(text(FRAME.assign(leak=leak))).warnings()
    assert "'leak' alone all but decides the label 'plan'" in warning


def test_a_sorted_table_with_a_telling_feature_is_not_doubted(table):
    assert table(text(FRAME.assign(hint=CODE + FRAME.x / 2).sort_values("plan"))).warnings() == []


def test_a_log_is_doubted_by_the_same_rules(make_env, save):
    frame = FRAME.assign(click=(FRAME.index % 3 == 0) * 1, seconds=(FRAME.index % 3 == 0) * 9)
    keys = {"arm": "plan", "reward": "click", "features": ["x", "seconds"], "logging": "uniform"}
    warnings = "\n".join(make_env("logged", path=save(text(frame) + "0,,other,1,9\n"), **keys).warnings())
    assert "hardly any rows ('other')" in warnings
    assert "'seconds' alone all but decides the reward" in warnings
    assert "'x'" not in warnings


@pytest.mark.parametrize("form", ["%.18e", "%12.2f"])
@pytest.mark.parametrize(
    ("header", "keys"),
    [("", {"header_line": 0, "label": 2}), ("x plan", {}), ("x plan", {"separator": "space"})],
)
def test_numbers_between_spaces_are_read(table, form, header, keys):
    saved = io.StringIO()
    np.savetxt(saved, np.c_[FRAME.x, CODE], form, header=header)
    rows = table(saved.getvalue(), "data.txt", **keys).rows
    assert (rows.x[:, 0].tolist(), rows.outcomes.tolist()) == (FRAME.x.astype("f").tolist(), CODE.tolist())


def test_a_folder_of_parts_is_one_table(table, make_env, save, tmp_path):
    def load(folder):
        return make_env("table", path=tmp_path / folder, label="plan", scaling="none").rows

    whole = table(text()).rows
    for part in range(12):
        save(FRAME[25 * part : 25 * part + 25].to_parquet(), f"parts/part.{part}.parquet")
    save("", "parts/_SUCCESS")
    save("unfinished", "parts/_temporary/part.0.parquet")
    np.testing.assert_equal(load("parts")[:2], whole[:2])

    FRAME.to_parquet(tmp_path / "by_plan", partition_cols=["plan"])
    order = np.argsort(whole.outcomes, kind="stable")
    np.testing.assert_equal(load("by_plan")[:2], (whole.x[order], whole.outcomes[order]))

    before = load("parts").description.checksum
    save(FRAME[:1].assign(x=3).to_parquet(), "parts/part.0.parquet")  # whole numbers, beside parts of floats
    assert (load("parts").x[:2, 1].tolist(), load("parts").description.rows) == ([3, whole.x[25, 1]], 276)
    assert load("parts").description.checksum != before
    save(FRAME.drop(columns="x").to_parquet(), "parts/other.parquet")
    with pytest.raises(InputError, match=r"other\.parquet .* the column 'x'"):
        load("parts")


def feather():
    FRAME.to_feather(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        ("% plans\n\n@RELATION plans\n@attribute x numeric\n@data\n1\n", "arff"),
        ("+1 1:0.5 7:1\n-1 2:1\n", "libsvm"),
        (feather(), "feather"),
    ],
    ids=["arff", "libsvm", "feather"],
)
def test_another_format_is_refused_under_any_name(table, content, suffix):
    with pytest.raises(InputError, match=f"d.{suffix} is in a format that is not read: save the table as"):
        table(content, f"d.{suffix}")
    with pytest.raises(InputError, match=r"d\.txt"):
        table(content, "d.txt")


@pytest.mark.parametrize("keys", [{}, {"decimal": "comma"}])
@pytest.mark.parametrize("date", ["25.02.2020", "2020.02.25", "5.2.20"])
def test_a_date_is_called_a_date(table, date, keys):
    with pytest.raises(InputError, match=r"line 2: column 'note' .* is a date.*env\.ignore") as refusal:
        table(text(FRAME.assign(note=date)), **keys)
    assert "env.decimal" not in str(refusal.value)


@pytest.mark.parametrize("ids", [1_100, 12_000])
def test_the_advice_about_identifiers_works(table, ids):
    content = "user,x,plan\n" + "".join(f"u{row},{row % 7},{row % 2}\n" for row in range(ids))
    with pytest.raises(InputError, match=r"env\.ignore") as refusal:
        table(content)
    assert table(content, ignore="user").rows.x.shape == (ids, 2)
    assert ("env.categorical" in str(refusal.value)) == (ids == 1_100)
    if ids == 1_100:
        assert table(content, categorical="user").rows.x.shape == (ids, ids + 2)


@pytest.mark.parametrize("agent", ["linucb", "lints", "neural_ucb", "neural_ts"])
def test_a_label_that_a_heavy_tailed_feature_decides_is_learnt(make_env, save, play, agent):
    income = np.random.default_rng(0).lognormal(0, 4, 500)
    path = save(income=income, plan=np.where(income > 1, "pro", "basic"))

    def mistakes(**keys):
        runs = play(agent, make_env("table", path=path, label="plan", **keys), range(5))
        return np.mean([run["regret"].sum() for run in runs])

    assert mistakes() < 40
    assert mistakes(scaling="standard") > 150  # chance is 250
