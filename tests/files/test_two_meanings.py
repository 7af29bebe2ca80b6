"""A file that can mean two things is refused, and each key that the message names gives one of them."""

import io
import re
import shlex

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from ways_to_save import text

from bandit_sweep.errors import InputError


def column(cells, separator=";"):
    return text(pd.DataFrame({"x": cells, "plan": (["a", "b"] * len(cells))[: len(cells)]}), sep=separator)


def xs(env):
    return env.rows.x[:, 0].tolist()


def arms(env):
    return env.describe().arm_names


def paid(env):
    return env.rows.outcomes.tolist()


def as_typed(key):
    """What a shell and Hydra make of it."""
    (word,) = shlex.split(key)
    override = OverridesParser.create().parse_override(word)
    return {override.key_or_group.removeprefix("env."): override.value()}


def two_sheets():
    with pd.ExcelWriter(saved := io.BytesIO()) as book:
        for name, values in {"May": [1, 2], "2025": [3, 4]}.items():
            pd.DataFrame({"x": values, "plan": ["a", "b"]}).to_excel(book, sheet_name=name, index=False)
    return saved.getvalue()


REWARDS = {"label": None, "rewards": ["a", "b"]}
POINT, COMMA = "env.decimal=point", "env.decimal=comma"
MERGE, KEEP = "env.spellings=merge", "env.spellings=keep"
TWO_MEANINGS = {
    "rewards": (
        "a;b\n1.500;200\n2.500;400\n",
        REWARDS,
        paid,
        {POINT: [[1.5, 200], [2.5, 400]], COMMA: [[1500, 200], [2500, 400]]},
    ),
    "point": (column(["2.125", "8.250"], "\t"), {}, xs, {POINT: [2.125, 8.25], COMMA: [2125, 8250]}),
    "comma": (column(["1,500", "200"]), {}, xs, {POINT: [1500, 200], COMMA: [1.5, 200]}),
    "quoted comma": (column(["1,500", "2,250"], ","), {}, xs, {POINT: [1500, 2250], COMMA: [1.5, 2.25]}),
    "point beside 200": (column(["1.500", "200"], ","), {}, xs, {POINT: [1.5, 200], COMMA: [1500, 200]}),
    "money": (
        column(["2.400 €", "1.250 €"], ","),
        {},
        xs,
        {POINT: [pytest.approx(2.4), 1.25], COMMA: [2400, 1250]},
    ),
    "words": ("x,plan\n1,m2\n2,m²\n3,b\n", {}, arms, {MERGE: ["b", "m2"], KEEP: ["b", "m2", "m²"]}),
    "letters": ("x,plan\n1,a\n2,A\n3,b\n", {}, arms, {MERGE: ["a", "b"], KEEP: ["A", "a", "b"]}),
    "versions": ("x,plan\n1,1.1\n2,1.10\n3,2\n", {}, arms, {MERGE: ["1.1", "2"], KEEP: ["1.1", "1.10", "2"]}),
    "NA": (
        "x,plan\n1,EU\n2,NA\n3,APAC\n",
        {},
        arms,
        {"'env.missing=[]'": ["APAC", "EU", "NA"], "'env.missing=[NA]'": ["APAC", "EU"]},
    ),
    "sheets": (two_sheets(), {"file": "d.xlsx"}, xs, {"env.sheet=May": [1, 2], "env.sheet=2025": [3, 4]}),
    "code page": (
        "x,plan\n1,шарф\n2,hat\n".encode("cp1251"),
        {},
        arms,
        {"env.encoding=cp1251": ["hat", "шарф"], "env.encoding=cp1252": ["hat", "øàðô"]},
    ),
}


@pytest.mark.parametrize("name", TWO_MEANINGS)
def test_it_is_refused_with_the_key_that_settles_it(table, name):
    content, keys, result, meanings = TWO_MEANINGS[name]
    with pytest.raises(InputError) as refusal:
        table(content, **keys)
    for key, expected in meanings.items():
        assert all(part in str(refusal.value) for part in key.strip("']").split("="))
        assert result(table(content, **keys | as_typed(key))) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "numbers"),
    [
        (["1.500", "200", "0,5"], ";", [1500, 200, 0.5]),
        (["1.500", "2.250", "0.125"], ";", [1.5, 2.25, 0.125]),
        (["200"] * 1500 + ["1.500", "1.000.000"], ";", [200] * 1500 + [1500, 10**6]),
        (["1.500", "2.250"], ",", [1.5, 2.25]),
        (["1,500", "987"], ",", [1500, 987]),
        (["12,34,567.5", "1'234", "2 000"], ",", [1234567.5, 1234, 2000]),
        (["$1,234.50", "-$2", "$-3", "($4.00)", "5-", "6"], ",", [1234.5, -2, -3, -4, -5, 6]),
        (["45 kr.", "1.200,5 kr."], ";", [45, 1200.5]),
        (["CHF 45", "CHF -", "CHF 1'200.5"], ";", [45, 0, 1200.5]),
        (["12,5 %", "0,25", "150%"], ";", [0.125, 0.25, 1.5]),
    ],
)
def test_numbers_that_can_mean_one_thing_need_no_key(table, cells, separator, numbers):
    assert xs(table(column(cells, separator))) == numbers


def test_another_column_shows_the_mark(table):
    assert paid(table("x;a;b\n0,5;1.500;200\n1;2.500;400\n", **REWARDS)) == [[1500, 200], [2500, 400]]


@pytest.mark.parametrize("cells", [["60%", "60"], ["$5", "5 €"], ["(5", "6"], ["-5-", "6"], ["$5%", "6"]])
def test_a_column_of_mixed_units_or_signs_is_refused(table, cells):
    with pytest.raises(InputError, match="which is not a number"):
        table(column(cells))


@pytest.mark.parametrize("mark", ["-", "k.A.", "\\0", "no data", "it's off", "None", "true", "n.a,", '"a\\'])
def test_the_key_for_a_missing_cell_can_be_pasted(table, mark):
    content = column(["1", mark, "NULL", "#N/A", "3"])
    with pytest.raises(InputError) as refusal:
        table(content)
    key = re.search("env.missing, as in (.*); if these", str(refusal.value))[1]
    assert xs(table(content, **as_typed(key))) == [1, 2, 2, 2, 3]


def test_marks_that_hydra_takes_for_values_work(table):
    keys = as_typed(r"'env.missing=[\N,NULL]'")
    assert xs(table(column(["1", "\\N", "NULL", "3"]), **keys)) == [1, 2, 2, 3]
