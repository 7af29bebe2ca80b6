"""Rows of totals are left out, and rows that only resemble them are not."""

import numpy as np
import pandas as pd
import pytest
from ways_to_save import text

import bandit_sweep
from bandit_sweep.errors import InputError

_rng = np.random.default_rng(1)
PAID = pd.DataFrame({"day": [f"d{row}" for row in range(30)], "a": _rng.integers(9, size=30)})
PAID["b"] = _rng.normal(size=30).round(2)
A, B = PAID["a"].sum(), round(PAID["b"].sum(), 2)
REWARDS = {"label": None, "rewards": ["a", "b"], "ignore": "day"}


@pytest.mark.parametrize(
    "below",
    [
        f"Total,{A},{B}",
        f",{A},{B}",
        f"Yhteensä,{A},{B:.1f}",
        f"All,{A},{B}",
        f",,\nTotal (30 days),{A},",
        f"Total,{A},{B}\nAverage,{A / 30:.2f},{B / 30:.3f}",
        f"Total,{A - 20},1",
        "Total,,",
        f",{A},{B}\n,{A / 30:.3f},{B / 30:.4f}",
        f",{A},{B / 30:.4f}",
        f",{A / 30:.3f},{B / 30:.4f}",
        f"Min,0,{PAID['b'].min()}\nMedian,{PAID['a'].median()},\nCount,30,30\nStDev,,{PAID['b'].std():.3f}",
        f"Total,{A},{B}\nSource: CRM,,",
        f",{A},{B},Grand total",
    ],
    ids=[
        "label",
        "none",
        "finnish",
        "margins",
        "one sum",
        "means",
        "filtered",
        "no numbers",
        "two rows",
        "a sum and a mean",
        "only means",
        "statistics",
        "a note",
        "analytics",
    ],
)
def test_totals_in_a_column_that_is_not_read_double_no_reward(table, below):
    env = table(text(PAID) + below, **REWARDS)
    assert env.rows.outcomes.tolist() == PAID[["a", "b"]].to_numpy().tolist()
    assert "left out as totals" in env.notes()[0]


def test_the_sums_may_lie_in_columns_that_are_not_read(table):
    env = table("plan,city,n\na,Oslo,2\nb,Rome,3\na,Rome,4\nTotal,All,9\n", features="city")
    assert env.describe().arm_names == ["a", "b"]


def test_subtotals_go_with_the_grand_total(table):
    env = table("plan,x\na,1\na,2\na Total,3\nb,3\nb,4\nb Total,7\nGrand Total,10\n")
    assert env.rows.x[:, 0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "content",
    [
        "x,plan\n1,a\n2,b\n3,c\n",
        "x,plan\n40,Shell\n52,Esso\n70,Total\n",
        "x,plan\n1,Total\n2,Esso\n1,Esso\n4,Total\n",
        "x,plan\n10,Oslo\n30,Rome\n20,All\n",
        "x,plan\n10,good\n20,poor\n90,Average\n",
        "x,plan\n" + "1,a\n1,b\n" * 3 + "6,a\n",
        "x,y,plan\n" + "1,0,a\n2,0,b\n" * 6 + "9,0,Total Recall\n",
    ],
    ids=[
        "a sum by chance",
        "a brand",
        "a brand met before",
        "a mean by chance",
        "a rating",
        "a known class",
        "a film",
    ],
)
def test_a_row_of_data_stays(table, content):
    assert len(table(content).rows.x) == content.count("\n") - 1


def test_no_last_row_of_a_random_table_is_taken_for_totals(table):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows = int(rng.integers(2, 12))
        frame = pd.DataFrame({"a": rng.integers(-2, 3, rows), "b": rng.poisson(0.5, rows)})
        assert len(table(text(frame), label=None, rewards=["a", "b"]).rows.x) == rows


def test_a_message_names_the_files_own_line_when_rows_are_left_out(table):
    with pytest.raises(InputError, match="line 7: column 'x' holds 'oops'"):
        table("Title\ny,x,plan\n15,,Total\n1,1,a\n2,2,\n3,3,b\n4,oops,a\n5,5,b\n")


def test_a_frames_margins_are_left_out_with_a_word_of_it():
    frame = pd.concat([PAID[["a", "b"]], pd.DataFrame({"a": [A], "b": [B]}, ["All"])])
    with pytest.warns(match="row 31 is left out as totals"):
        run = bandit_sweep.run("uniform", "table", settings={"env.path": frame, "env.rewards": ["a", "b"]})
    assert len(run.rounds) == 30


@pytest.mark.parametrize("item", ["Bundle", "Total"])
def test_an_item_that_the_log_shows_is_no_total(make_env, save, item):
    items = save(f"item,price,parts\nhat,10,1\nscarf,20,2\ncap,15,1\n{item},45,4\n", "items.csv")
    log = save(item=["hat", item] * 3, click=[0, 1] * 3)
    keys = {"arm": "item", "reward": "click", "features": [], "logging": "uniform"}
    assert make_env("logged", path=log, items=items, **keys).read().schema.arm_names == sorted(
        [item, "hat"], key=str.lower
    )
