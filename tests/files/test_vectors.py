"""Vectors as a kind of column: how they are found, reduced and scaled, and the patterns that name them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from bandit_sweep.api.frames import frames_as_files
from bandit_sweep.errors import InputError
from bandit_sweep.features.projection import LENGTH


def cloud(rows=60, numbers=12, seed=0):
    rng = np.random.default_rng(seed)
    return (3 + rng.normal(size=(rows, numbers)) * 0.8 ** np.arange(numbers)).astype(np.float32)


def as_lists(x, **columns):
    return pd.DataFrame({"emb": list(x), "plan": np.resize(["a", "b"], len(x))} | columns)


def as_columns(x, prefix="e", **columns):
    return pd.DataFrame(x).add_prefix(prefix).assign(plan=np.resize(["a", "b"], len(x)), **columns)


@pytest.fixture
def load(make_env):
    """A file or a frame as `env=table`."""

    def load(source, **keys):
        with frames_as_files({"env.path": source}) as files:
            env = make_env("table", path=files["env.path"], **{"label": "plan", "components": 4} | keys)
            env.problem(None)
        return env

    return load


def root_mean_square(x):
    return np.sqrt(np.square(x).sum(1).mean())


@pytest.mark.parametrize(("rows", "numbers"), [(60, 12), (8, 12)])
def test_a_vector_is_its_principal_components_under_one_scale(load, rows, numbers):
    x = cloud(rows, numbers)
    encoded = load(as_lists(x)).rows.x[:, :-1]
    expected = PCA(4, svd_solver="full").fit_transform(x.astype(float))
    expected *= LENGTH / root_mean_square(expected) * np.sign((expected * encoded).sum(0))
    np.testing.assert_allclose(encoded, expected, atol=1e-5)


@pytest.mark.parametrize("components", [None, 12, 100])
def test_a_vector_that_is_not_cut_keeps_its_own_numbers(load, components):
    centred = cloud() - cloud().mean(0)
    encoded = load(as_lists(cloud()), components=components).rows.x[:, :-1]
    np.testing.assert_allclose(encoded, centred * LENGTH / root_mean_square(centred), atol=1e-5)


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e12, 0), (40, -300)])
def test_its_units_change_nothing(load, factor, shift):
    other = load(as_lists(cloud().astype(float) * factor + shift)).rows.x
    np.testing.assert_allclose(other, load(as_lists(cloud())).rows.x, atol=1e-5)


def test_directions_that_the_rows_lack_are_no_features(load):
    assert load(as_lists(cloud(3))).problem(None).features == 2 + 1
    assert load(as_lists(np.tile(cloud(2), (30, 1)))).problem(None).features == 1 + 1
    for components in 4, None:
        assert not load(as_lists(np.full((30, 12), 0.1)), components=components).rows.x[:, :-1].any()


@pytest.mark.parametrize("gap", [None, [], [np.nan] * 12])
def test_a_missing_vector_is_the_mean_beside_a_mark(load, gap):
    env = load(as_lists([gap, *cloud().tolist()]))
    np.testing.assert_array_equal(env.rows.x[0], [0, 0, 0, 0, 1, 1])
    np.testing.assert_array_equal(env.rows.x[1:, :4], load(as_lists(cloud())).rows.x[:, :4])
    assert "1 vector ('emb'); missing cells: 1;" in env.notes()[-1]


def _in_parquet(kind):
    def save(x, path):
        emb = pa.array(x.tolist(), kind)
        parquet.write_table(pa.table({"emb": emb, "plan": as_lists(x)["plan"]}), path, row_group_size=25)

    return save


def _in_csv(spell, **how):
    return lambda x, path: as_lists(list(map(spell, x))).to_csv(path, **how)


def _in_full(row):
    return np.array2string(row, floatmode="unique", precision=None)


WAYS = {
    "list.parquet": _in_parquet(pa.list_(pa.float32())),
    "large.parquet": _in_parquet(pa.large_list(pa.float64())),
    "fixed.parquet": _in_parquet(pa.list_(pa.float32(), 12)),
    "records.json": lambda x, path: path.write_text(json.dumps(as_lists(x.tolist()).to_dict("records"))),
    "lines.jsonl": lambda x, path: as_lists(x).to_json(
        path, orient="records", lines=True, double_precision=15
    ),
    "list.csv": _in_csv(np.ndarray.tolist),
    "semicolons.csv": _in_csv(np.ndarray.tolist, sep=";"),
    "tuple.csv": _in_csv(lambda row: tuple(row.tolist())),
    "scalars.csv": _in_csv(list),
    "numpy.csv": _in_csv(_in_full),
    "repr.csv": _in_csv(lambda row: f"array({row.tolist()}, dtype=float32)"),
    "quoted.csv": _in_csv(lambda row: list(map(str, row))),
    "sql.csv": _in_csv(lambda row: "{" + ",".join(map(str, row)) + "}"),
    "list.xlsx": lambda x, path: as_lists(x.tolist()).to_excel(path),
    "columns.parquet": lambda x, path: as_columns(x).iloc[:, ::-1].to_parquet(path),
    "columns.csv": lambda x, path: as_columns(x).to_csv(path),
    "columns_de.csv": lambda x, path: as_columns(x).to_csv(path, sep=";", decimal=","),
    "columns.jsonl": lambda x, path: as_columns(x).to_json(
        path, orient="records", lines=True, double_precision=15
    ),
}


@pytest.mark.parametrize("name", WAYS)
def test_every_way_to_save_it_gives_the_same_bits(load, tmp_path, name):
    WAYS[name](cloud(), tmp_path / name)
    env = load(tmp_path / name, vectors=["e*"] if "columns" in name else [])
    np.testing.assert_array_equal(env.rows.x, load(as_lists(cloud())).rows.x)


def test_a_frame_may_mix_lists_tuples_and_arrays(load):
    forms = [np.ndarray.tolist, tuple, np.float64, np.float32]
    mixed = [forms[at % 4](row) for at, row in enumerate(cloud())]
    np.testing.assert_array_equal(load(as_lists(mixed)).rows.x, load(as_lists(cloud())).rows.x)


@pytest.mark.parametrize("file", ["data.csv", "data.jsonl", None])
@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ([1.0, 2.0], "a list of 2 numbers, but most rows have 12"),
        ([1.0] * 11 + ["x"], "should hold a list of numbers, but has"),
        ([1.0] * 11 + [np.inf], "has inf among its numbers"),
        ([1.0] * 11 + [None], "has a gap among its numbers"),
    ],
)
def test_a_faulty_vector_is_named(load, tmp_path, file, odd, message):
    frame = as_lists([odd, *cloud().tolist()])
    if file == "data.csv":
        frame.to_csv(tmp_path / file)
    elif file:
        (tmp_path / file).write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    with pytest.raises(InputError, match=rf"(row 1|line [12]): column 'emb' .*{message}"):
        load(tmp_path / file if file else frame)


def test_a_list_that_numpy_cut_short_is_named_as_such(load, tmp_path):
    as_lists(cloud(30, 1536)).to_csv(tmp_path / "cut.csv")
    with pytest.raises(InputError, match=r"line 2: column 'emb' .* cut short with '\.\.\.'.* as Parquet"):
        load(tmp_path / "cut.csv")


def test_a_list_that_a_spreadsheet_cut_short_is_named_as_such(load, tmp_path):
    as_lists([str(row)[:32_767] for row in cloud(5, 4096).repeat(2, 1).tolist()]).to_csv(tmp_path / "cut.csv")
    with pytest.raises(InputError, match=r"line 2: column 'emb' holds a list with no end\. A spreadsheet"):
        load(tmp_path / "cut.csv")


def test_the_number_of_threads_changes_no_bit(load, monkeypatch, tmp_path):
    encoded = []
    for threads in 1, 4:
        monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path / str(threads)))
        with threadpool_limits(threads):
            encoded.append(load(as_lists(cloud(500, 300))).schema.as_json())
    assert encoded[0] == encoded[1]


@pytest.mark.parametrize("values", [["[0, 10)", "[10, 20)"], ["[0,10]", "(10,20]"], ["[1] low", "[2] high"]])
def test_bands_stay_categories(load, values):
    assert "1 categorical" in load(as_lists(values * 5)).notes()[-1]


def test_the_width_limit_applies_once_a_vector_is_reduced(load):
    frame = as_lists(cloud(20, 4096), b=list(cloud(20, 4096, 1)), c=list(cloud(20, 4096, 2)))
    assert load(frame).problem(None).features == 3 * 4 + 1
    with pytest.raises(InputError, match=r"a smaller env\.components"):
        load(frame, components=None)


def features_of(env):
    coding = env.describe().details["coding"]
    return {
        kind: list(coding[kind])
        for kind in ("numeric", "categorical", "hashed", "vector")
        if coding.get(kind)
    }


WIDE = pd.DataFrame(cloud(40, 8), columns=["e1", "e2", "e10", "f1", "f2", "earned_a", "earned_b", "e*"])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"vectors": ["E?*", "f*"], "ignore": ["e*"]}, {"vector": ["e1..e10", "f1..f2"]}),
        ({"vectors": ["e1", "f2", "e2"], "features": []}, {"vector": ["e1..e2"]}),
        ({"vectors": ["e[0-9]*"], "features": ["e[12]", "f1"]}, {"numeric": ["f1"], "vector": ["e1..e10"]}),
        ({"vectors": ["*"], "hashed": ["f1"], "ignore": ["*2"]}, {"hashed": ["f1"], "vector": ["e*..e10"]}),
        ({"features": ["e*"]}, {"numeric": ["e*"]}),
        ({"features": ["*"], "ignore": ["*1*", "*2"]}, {"numeric": ["e*"]}),
        ({"features": ["f1"], "categorical": ["f*"]}, {"categorical": ["f1"]}),
    ],
)
def test_patterns_stand_for_columns_and_pass_over_the_rewards(load, keys, expected):
    env = load(WIDE, label=None, rewards=["earned*"], **keys)
    assert features_of(env) == expected and env.describe().arm_names == ["earned_a", "earned_b"]


def test_a_column_of_lists_is_a_vector_of_its_own_under_a_pattern(load):
    frame = as_columns(cloud(), emb=list(cloud(seed=1)), emb2=list(cloud(seed=2)))
    assert features_of(load(frame, vectors=["e*"])) == {"vector": ["e0..e11", "emb", "emb2"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"vectors": ["x*"]}, r"env.vectors=x\*: .* none that matches it as a pattern; it has 'e0'"),
        ({"ignore": ["x*"]}, r"env.ignore=x\*: .* none that matches"),
        ({"features": ["p*"]}, "matches only 'plan', which other keys rule out"),
        (
            {"vectors": ["e0", "email"]},
            "column 'email' holds 'a@b.c', which is not a number.* env.vectors makes",
        ),
        ({"vectors": ["e?", "e1*"]}, "two patterns match 'e1'"),
        ({"vectors": ["e0", "plan"]}, "only one part"),
        ({"vectors": ["e0", "gappy"]}, "row 1: column 'gappy' is missing, unlike other numbers"),
        ({"label": None, "rewards": ["g*"]}, "should name 2 to 1,000 columns, not 1"),
        ({"components": 0}, "env.components=0"),
    ],
)
def test_what_a_pattern_cannot_mean_is_refused(load, keys, message):
    with pytest.raises(InputError, match=message):
        load(as_columns(cloud(), email="a@b.c", gappy=[np.nan] + [1.0] * 59), **keys)


def test_many_numbered_columns_bring_the_key_that_makes_them_one_vector(load):
    frame = as_columns(cloud(60, 128), email="a@b.c")
    assert load(frame).notes()[-1].endswith("""are an embedding, set 'env.vectors=["e[0-9]*"]'""")
    assert load(frame, vectors=["e[0-9]*"]).notes()[-1].endswith("encoded features: 6")


def test_only_a_run_with_vectors_uses_their_settings(load):
    keys = {"env.text", "env.encoder", "env.vectors", "env.components"}
    assert keys - load(as_columns(cloud())).unused_settings() == set()
    assert keys - load(as_lists(cloud())).unused_settings() == {"env.components"}
    assert keys - load(as_columns(cloud()), vectors="e*").unused_settings() == {
        "env.components",
        "env.vectors",
    }


def test_a_log_whose_choices_followed_a_vector_is_not_taken_for_uniform(make_env, tmp_path):
    x, rng = cloud(1500), np.random.default_rng(0)
    arms = np.where(rng.random(1500) < np.where(x[:, 0] > 3, 0.9, 0.1), "a", "b")
    as_lists(x, plan=arms, click=rng.integers(0, 2, 1500)).to_parquet(path := tmp_path / "log.parquet")
    env = make_env("logged", path=path, arm="plan", reward="click", features=["*"], logging="uniform")
    assert any("component 1 of emb" in warning for warning in env.warnings())


@pytest.mark.parametrize("components", [4, None])
@pytest.mark.parametrize("spoil", [lambda x: 1000 * x, lambda x: 0 * x - 999, lambda x: 1e30 * x])
def test_a_few_outlying_vectors_leave_the_others_as_they_were(load, spoil, components):
    x, clean = cloud(1000), load(as_lists(cloud(1000)), components=components).rows.x[:, :-1]
    x[:3] = spoil(x[:3])
    encoded = load(as_lists(x), components=components).rows.x[:, :-1]
    np.testing.assert_allclose(root_mean_square(encoded[3:]), LENGTH, rtol=0.1)
    assert abs(np.corrcoef(encoded[3:, 0], clean[3:, 0])[0, 1]) > 0.95
    assert np.linalg.norm(encoded, axis=1).max() < 15 * LENGTH


def test_a_small_far_cluster_stays_apart(load):
    x = cloud(200) / 1000 + np.eye(12, dtype="f")[np.resize([0] * 8 + [1, 2], 200)]
    encoded = load(as_lists(x)).rows.x[:, :-1].reshape(20, 10, -1)
    assert np.linalg.norm(encoded[:, 8] - encoded[:, 9], axis=1).min() > LENGTH


def test_a_pattern_passes_over_a_stray_beside_a_numbered_series(load):
    frame = as_columns(cloud(), elapsed_ms=np.resize([100.0, 5000, 700], 60))
    by_pattern, exactly = (load(frame, vectors=[one]).rows.x for one in ("e*", "e[0-9]*"))
    np.testing.assert_array_equal(by_pattern, exactly)


@pytest.mark.parametrize("between", [",", ", ", " "])
def test_a_list_needs_no_brackets(load, between):
    bare = as_lists(cloud()).assign(emb=[between.join(map(str, row)) for row in cloud()])
    np.testing.assert_allclose(load(bare).rows.x, load(as_lists(cloud())).rows.x, atol=1e-6)


def test_lists_of_numbers_are_not_embedded_as_text(load):
    with pytest.raises(InputError, match="need no encoder"):
        load(as_lists(cloud()).assign(emb=[str(row) for row in cloud().tolist()]), text=["emb"])
