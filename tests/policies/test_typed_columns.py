"""For every type of column that training accepts, a policy serves its training rows as training saw them."""

import datetime as dt
import decimal
import uuid
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from customers import contexts_of, policy_of
from pyarrow import parquet

import bandit_sweep
from bandit_sweep.api.frames import frames_as_files
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_env
from bandit_sweep.errors import InputError
from bandit_sweep.policies.file_choices import choices_for

START = dt.datetime(2024, 2, 25, 14, 30)


def whole(rng):
    return rng.choice(120, 4, replace=False).tolist()


def fractions(rng):
    return [number / 10 + 0.01 for number in whole(rng)]


def words(rng):
    return [f"Zür {number}" for number in whole(rng)]


def moments(rng):
    return [START + dt.timedelta(hours=7 * number, seconds=number) for number in whole(rng)]


def spans(rng):
    return [moment - START for moment in moments(rng)]


def each(values, change):
    return lambda rng: [change(value) for value in values(rng)]


def truths(rng):
    return [True, False]


DECIMALS = each(fractions, lambda number: decimal.Decimal(f"{number:.2f}"))
DATES = each(whole, lambda days: START.date() + dt.timedelta(days))
CLOCKS, BYTES = each(moments, dt.datetime.time), each(words, str.encode)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
UNITS = ["s", "ms", "us", "ns"]
PANDAS = {
    **dict.fromkeys([*INTEGERS, "Int8", "UInt16", "Int64"], whole),
    **dict.fromkeys(["float16", "float32", "float64", "Float32", "Float64"], fractions),
    **dict.fromkeys(["bool", "boolean"], truths),
    **dict.fromkeys(["str", "string[python]", "string[pyarrow]", "object", "category"], words),
    **{f"datetime64[{unit}]": moments for unit in UNITS},
    **{f"timedelta64[{unit}]": spans for unit in UNITS},
    "datetime64[ns, Europe/Oslo]": moments,
    "datetime64[ns, UTC]": moments,
    "period[D]": DATES,
}
OBJECTS = {
    "bools": truths,
    "ints": whole,
    "huge ints": each(whole, lambda number: 10**25 + number),
    "decimals": DECIMALS,
    "dates": DATES,
    "times": CLOCKS,
    "bytes": BYTES,
    "raw bytes": lambda rng: [b"plain", *(bytes([255, number + 128]) for number in whole(rng))],
    "uuids": each(whole, lambda number: uuid.UUID(int=number)),
    "mixed": lambda rng: ["a", 1, "b", "c"],
}
ARROW = {
    **{pa.type_for_alias(name): whole for name in ("int8", "uint32", "int64")},
    **dict.fromkeys([pa.float32(), pa.float64()], fractions),
    **dict.fromkeys([pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())], words),
    **dict.fromkeys([pa.binary(), pa.large_binary()], BYTES),
    **dict.fromkeys([pa.date32(), pa.date64()], DATES),
    **dict.fromkeys([pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")], CLOCKS),
    **dict.fromkeys([pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo")], moments),
    **dict.fromkeys([pa.duration("s"), pa.duration("ns")], spans),
    **dict.fromkeys([pa.decimal128(9, 3), pa.decimal256(40, 2)], DECIMALS),
    pa.bool_(): truths,
}


def typed(values, kind):
    return lambda rng: pd.Series(values(rng), dtype=kind)


def of_arrow(values, kind):
    return lambda rng: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values(rng), kind)))


COLUMNS = {name: typed(values, name) for name, values in PANDAS.items()}
COLUMNS |= {f"object of {name}": typed(values, object) for name, values in OBJECTS.items()}
COLUMNS |= {f"arrow {kind}": of_arrow(values, kind) for kind, values in ARROW.items()}
COLUMNS |= {
    f"category of {name}": lambda rng, name=name: COLUMNS[name](rng).astype("category")
    for name in ("int64", "float32", "datetime64[s]", "timedelta64[ns]", "bool")
}
COLUMNS["bands"] = lambda rng: pd.Series(pd.cut([1, 15, 25], [0, 10, 20, 30]))
# pandas cannot write these, or reads them back as something else.
NOT_IN_PARQUET = {"object of mixed", "object of huge ints", "bands", "category of timedelta64[ns]"}


def chosen_from_file(policy, path):
    return choices_for(policy, path, {}, 0.0, False, None)["arm"]


# The short run has each type in one of its roles.
CASES = [
    pytest.param(name, role, marks=[pytest.mark.long] * (turn != place % 3))
    for place, name in enumerate(COLUMNS)
    for turn, role in enumerate(["features", "categorical", "hashed"])
]


@pytest.mark.parametrize(("name", "role"), CASES)
def test_it_chooses_on_its_training_rows_as_training_did(name, role, tmp_path):
    rng = np.random.default_rng([list(COLUMNS).index(name), len(role)])
    values = COLUMNS[name](rng)
    picks = rng.permutation(40) % len(values)
    rows = pd.DataFrame({"x": values.iloc[picks].reset_index(drop=True), "z": picks % 2 * 0.0})
    if not isinstance(values.dtype, np.dtype) or values.dtype.kind in "fOmM":
        rows.loc[rng.integers(40), "x"] = None
    keys = {"env.path": rows.assign(best=picks.astype(str)), "env.label": "best", "env.hash_size": 64}
    keys |= {"env.features": ["x", "z"], f"env.{role}": ["x", "z"] if role == "features" else ["x"]}
    try:
        policy_of("linucb", "table", keys).save(tmp_path / "policy")
    except InputError as error:
        assert role == "features" and "is a date" in str(error)
        return
    with frames_as_files(keys) as with_files:
        x = build_env(compose({"env": "table"}, with_files)).rows.x
        parquet.write_table(parquet.read_table(with_files["env.path"]), tmp_path / "trained.parquet")
    policy = bandit_sweep.load_policy(tmp_path / "policy")
    scores = pd.DataFrame(x @ policy._agent.ridge.mean[0].numpy().T, columns=policy._schema.arm_names)

    def are_the_best(arms):
        return np.allclose([scores.loc[at, arm] for at, arm in arms.items()], scores.max(axis=1)[arms.index])

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_allclose(contexts_of(policy, rows), x, atol=0.011)  # A range's ends are rounded.
        assert are_the_best(policy.select(rows)["arm"])
        for at in [*np.unique(picks, return_index=True)[1], rows["x"].isna().argmax()]:
            np.testing.assert_allclose(contexts_of(policy, rows[at : at + 1])[0], x[at], atol=0.011)
            assert are_the_best(policy.select(rows[at : at + 1])["arm"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    files = ["trained.parquet", "rows.csv"]
    if name not in NOT_IN_PARQUET:
        rows.to_parquet(tmp_path / "rows.parquet")
        files.append("rows.parquet")
    for file in files:
        assert are_the_best(chosen_from_file(policy, tmp_path / file)), file


def policy_on(column, **keys):
    frame = pd.DataFrame({"x": column * 30, "best": ["one", "two"] * 30})
    return policy_of("linucb", "table", {"env.path": frame, "env.label": "best"} | keys)


FLAGS = [["yes", "no"], ["t", "f"], ["TRUE", "FALSE"], ["Y", "N"], [True, False], [1, 0], [1.0, 0.0]]


@pytest.mark.parametrize("trained", FLAGS)
def test_a_flag_is_the_same_in_every_spelling(trained, tmp_path):
    policy_on(trained).save(tmp_path / "policy")
    policy = bandit_sweep.load_policy(tmp_path / "policy")
    for served in FLAGS:
        assert policy.select(pd.DataFrame({"x": served}))["arm"].tolist() == ["one", "two"]


def test_the_f_of_female_is_no_falsehood():
    with pytest.warns(UserWarning, match="does not know"):
        policy_on(["m", "f"]).select(pd.DataFrame({"x": [0]}))


@pytest.mark.parametrize("role", ["categorical", "hashed"])
def test_an_identifier_may_be_a_float_unless_it_has_lost_digits(role, tmp_path):
    short = [123_456_789_012, 123_456_789_013]
    chosen = policy_on(short, **{f"env.{role}": ["x"]}).select(pd.DataFrame({"x": short}, dtype=float))
    assert chosen["arm"].tolist() == ["one", "two"]
    for ids, kind in (
        ([10**17 + 1, 10**17 + 2], "float64"),
        ([2**60 + 1, 2**60 + 2], "float64"),
        (short, "float32"),
    ):
        policy, rows = policy_on(ids, **{f"env.{role}": ["x"]}), pd.DataFrame({"x": ids}, dtype=kind)
        rows.to_parquet(tmp_path / "rows.parquet")
        with pytest.raises(InputError, match="lost the last digits"):
            policy.select(rows[1:])
        with pytest.raises(InputError, match="lost the last digits"):
            chosen_from_file(policy, tmp_path / "rows.parquet")
