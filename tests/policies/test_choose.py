"""Policies in an output folder, and the command `choose`."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from customers import ITEMS, clicks, customers, log_policy, table_policy

import bandit_sweep
from bandit_sweep.commands.choose import main as choose
from bandit_sweep.core.messages import warn
from bandit_sweep.errors import InputError

QUIET = ["wandb.mode=disabled", "report=false", "hydra.sweep.dir=out", "-m"]
ROWS = customers(40, seed=6)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "policy.npz"
    table_policy("linucb", customers(300)).save(path)
    return path


@pytest.fixture
def chosen_for(saved, tmp_path, capsys):
    """The choices for a file's text, and the warnings."""

    def chosen_for(text, *keys, policy=saved):
        warn.cache_clear()
        (tmp_path / "rows.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        choose(policy, tmp_path / "rows.csv", list(keys), None, False, epsilon=0.0, explore=False, seed=None)
        out, err = capsys.readouterr()
        return pd.read_csv(io.StringIO(out), dtype={"arm": str})["arm"].tolist(), err

    return chosen_for


def test_a_new_process_chooses_as_the_run_would_without_the_training_file(command, tmp_path):
    customers(200).to_csv(tmp_path / "table.csv", index=False)
    ROWS[["city", "spend", "age"]].to_csv(tmp_path / "rows.csv", index=False)
    sweep = ["agent=neural_ucb", "env=table", "env.path=table.csv", "env.label=best", *QUIET]
    assert command(*sweep, "seed=0", cwd=tmp_path).returncode == 0
    done = command(*sweep, "seed=0,1", "save_policy=true", cwd=tmp_path)
    assert done.returncode == 0 and "no policy was kept for 1 run" in done.stderr
    expected = table_policy("neural_ucb", tmp_path / "table.csv", seed=1).select(ROWS, 0.2, seed=3)
    (tmp_path / "table.csv").unlink()

    results = bandit_sweep.load(tmp_path / "out")
    earlier, run = results.summary["run"]
    pd.testing.assert_frame_equal(results.policy(run).select(ROWS, 0.2, seed=3), expected)
    with pytest.raises(InputError, match="save_policy=true"):
        results.policy(earlier)
    options = ["--into", "choices.csv", "--epsilon", "0.2", "--seed", "3"]
    no_cache = {"BANDIT_SWEEP_CACHE": str(tmp_path / "empty")}
    done = command("choose", f"out/runs/{run}", "rows.csv", *options, cwd=tmp_path, env=no_cache)
    assert done.returncode == 0, done.stderr
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "choices.csv"), expected)


def test_a_file_is_read_as_the_keys_say(chosen_for, saved):
    expected = bandit_sweep.load_policy(saved).select(ROWS)["arm"].tolist()
    assert chosen_for(ROWS.to_csv()) == (expected, "")
    german = "Kunden\n" + ROWS.to_csv(sep=";", decimal=",", na_rep="k.A.", index=False)
    keys = ["env.header_line=2", "env.decimal=comma", "env.missing=[k.A.]"]
    assert chosen_for(german, *keys) == (expected, "")
    assert chosen_for("age,spend,city\n") == ([], "")


@pytest.fixture(scope="module")
def incomes():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"income": rng.integers(500, 9000, 200) + 0.125, "city": ["Köln", "Århus"] * 100})
    return frame.assign(
        best=np.where(frame["income"] < 3000, "none", np.where(frame["city"] == "Köln", "call", "mail"))
    )


WAYS = {
    "plain": ({}, lambda frame: frame.to_csv(index=False).encode()),
    "cp1252": ({"env.encoding": "cp1252"}, lambda frame: frame.to_csv(index=False).encode("cp1252")),
    "utf-16": (
        {"env.encoding": "utf-16"},
        lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    ),
    "cp1257": ({"env.encoding": "cp1257"}, lambda frame: frame.to_csv(index=False).encode("cp1257")),
    "commas": (
        {"env.decimal": "comma"},
        lambda frame: frame.to_csv(index=False, sep=";", decimal=",").encode(),
    ),
    "title": ({"env.header_line": 3}, lambda frame: f"Report\nof May\n{frame.to_csv(index=False)}".encode()),
    "bars": ({"env.separator": "bar"}, lambda frame: frame.to_csv(index=False, sep="|").encode()),
}


@pytest.mark.parametrize("trained", WAYS)
def test_each_file_is_read_for_what_it_is(chosen_for, incomes, tmp_path, trained):
    keys, written = WAYS[trained]
    (tmp_path / "table.csv").write_bytes(written(incomes))
    policy = table_policy("linucb", tmp_path / "table.csv", keys)
    policy.save(tmp_path / "policy")
    rows = incomes[:20].assign(income=lambda frame: frame["income"].where(frame.index % 2 == 0, 812.125))
    for some in rows, rows[1::2], rows[:1]:
        for way in {trained, "plain", "commas", "bars"}:
            arms, _ = chosen_for(WAYS[way][1](some), policy=tmp_path / "policy")
            assert arms == policy.select(some)["arm"].tolist(), way


def test_a_point_that_may_group_thousands_is_not_read_in_silence(chosen_for, incomes, tmp_path):
    text = "income;city\n8.100;Köln\n7.457;Århus\n987;Köln\n"
    table_policy("linucb", incomes).save(tmp_path / "policy")
    arms, told = chosen_for(text, policy=tmp_path / "policy")
    assert arms == ["call", "mail", "none"] and "holds '8.100', read as 8100 (env.decimal=comma)" in told
    assert chosen_for(text.replace(";", ","), policy=tmp_path / "policy")[0] == arms
    assert chosen_for(text, "env.decimal=point", policy=tmp_path / "policy") == (["none"] * 3, "")
    table_policy("linucb", incomes.eval("income = income - 600")).save(tmp_path / "policy")
    with pytest.raises(InputError, match=r"could be 8\.1 .* or 8100 \(set env\.decimal=comma"):
        chosen_for(text, policy=tmp_path / "policy")


@pytest.mark.parametrize("cells", [["70", "", "20", "75"], ["", "70", "20", ""], ["70", '""', " ", "75"]])
def test_an_empty_cell_of_the_only_column_is_a_row(chosen_for, tmp_path, cells):
    policy = table_policy("linucb", customers(200)[["age", "best"]].rename(columns={"age": "my age"}))
    policy.save(tmp_path / "policy")
    expected = policy.select(pd.DataFrame({"my age": pd.to_numeric(cells, errors="coerce")}))["arm"].tolist()
    assert chosen_for("\n".join(["", "my age", *cells, ""]), policy=tmp_path / "policy")[0] == expected


READERS = {
    "out.csv": pd.read_csv,
    "out": pd.read_csv,
    "OUT.TSV": lambda path: pd.read_csv(path, sep="\t"),
    "out.csv.gz": pd.read_csv,
    "out.tsv.gz": lambda path: pd.read_csv(path, sep="\t"),
    "out.json": pd.read_json,
    "out.jsonl": lambda path: pd.read_json(path, lines=True),
    "out.xlsx": None,
    "out.csv.zip": None,
    "out.parquet.gz": None,
}


@pytest.mark.parametrize("name", READERS)
def test_the_output_has_the_format_of_its_name_or_is_refused(saved, tmp_path, name):
    ROWS.to_csv(rows := tmp_path / "rows.csv")
    if not READERS[name]:
        with pytest.raises(InputError, match="that format is not written"):
            choose(saved, rows, [], tmp_path / name, False)
        assert not (tmp_path / name).exists()
        return
    choose(saved, rows, [], tmp_path / name, False, epsilon=0.5, explore=False, seed=1)
    expected = bandit_sweep.load_policy(saved).select(ROWS, 0.5, seed=1)
    pd.testing.assert_frame_equal(READERS[name](tmp_path / name), expected)


def test_an_offline_run_keeps_its_policy_and_no_file_of_its_sweep_is_overwritten(command, tmp_path):
    clicks(600).to_csv(tmp_path / "log.csv", index=False)
    keys = ["env=logged", "env.path=log.csv", "env.arm=arm", "env.reward=click", "env.propensity=chance"]
    assert command(*keys, "env.features=[age,city]", "agent=linucb", *QUIET, cwd=tmp_path).returncode == 0
    (run,), rule = (tmp_path / "out" / "runs").iterdir(), {"epsilon": 0.0, "explore": False, "seed": None}
    (tmp_path / "link.parquet").symlink_to(run / "rounds.parquet")
    files = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    for path in [*files, tmp_path / "link.parquet"]:
        with pytest.raises(InputError, match="would overwrite"):
            choose(run, tmp_path / "log.csv", [], path, False, **rule)
    for _ in range(2):
        choose(run, tmp_path / "log.csv", [], run / "choices.csv", False, **rule)
    assert {path: path.read_bytes() for path in files} == files and len(
        pd.read_csv(run / "choices.csv")
    ) == 600
    policy = bandit_sweep.load_policy(run)
    assert (
        policy.select(ROWS)["arm"] == ROWS["best"]
    ).mean() > 0.85 and policy._agent.ridge.count.sum() == 600


def test_a_last_row_with_nothing_but_an_identifier_gets_a_choice(chosen_for):
    assert len(chosen_for(ROWS.to_csv() + "u40,,,,\n")[0]) == len(ROWS) + 1


def test_an_empty_column_is_told_of(chosen_for):
    assert "column 'city' has no value" in chosen_for("age,spend,city\n30,1,\n70,1,NA\n")[1]


def test_there_is_a_choice_for_each_row_that_pandas_reads(chosen_for):
    arms, told = chosen_for(",,\nage,spend,city\n30,1,Oslo\n,,\n\n70,1,Paris\n")
    assert len(arms) == 3 and (arms[0], arms[2]) == ("mail", "call")
    assert "1 row with every cell empty" in told and "'city' has a value that the policy does not" in told


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("age,city\n30,Oslo\n", [], "'spend': rows.csv has no such column"),
        ("age,spend,city\n30,1,Oslo\n\nold,1,Oslo\n", [], "rows.csv, line 4: column 'age' holds 'old'"),
        ("age;spend;city\n30,5;1.5;Oslo\n", [], "line 2: .*'1.5'.*one env.decimal"),
        ("age,spend,city\n", ["env.decimal=dot"], "env.decimal=dot: should be 'point' or 'comma'"),
        ("age,spend,city\n", ["env.label=best"], "env.label: .*the keys that say how"),
        ("age,spend,city\n", ["choices.csv"], "should be KEY=VALUE"),
    ],
)
def test_a_bad_file_or_key_is_named(chosen_for, text, keys, message):
    with pytest.raises(InputError, match=message):
        chosen_for(text, *keys)


def test_parquet_comes_in_with_lists_and_goes_out(tmp_path):
    policy = log_policy(
        "linucb", clicks(300).assign(offer="call|mail|none"), {"env.offered": "offer", "env.items": ITEMS}
    )
    policy.save(tmp_path / "policy")
    rows = ROWS.assign(offer=[["call", "none"], ["mail", "none"]] * 20)
    rows.to_parquet(tmp_path / "rows.parquet")
    paths = tmp_path / "policy", tmp_path / "rows.parquet"
    choose(*paths, [], tmp_path / "out.parquet", False, epsilon=0.5, explore=False, seed=1)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), policy.select(rows, 0.5, seed=1))
    with pytest.raises(InputError, match="would overwrite"):
        choose(*paths, [], paths[1], False)


def test_a_spreadsheet_runs_no_arms_name(chosen_for, tmp_path):
    frame = customers(300)
    table_policy(
        "linucb", frame.assign(best=frame["best"].map({"mail": "=1+1", "call": "-5", "none": "x"}))
    ).save(tmp_path / "p")
    arms, told = chosen_for("age,spend,city\n30,1,Oslo\n70,1,Zürich\n", policy=tmp_path / "p")
    assert arms == ["'=1+1", "-5"] and "FILE.parquet" in told


def rewritten(saved, path, change):
    arrays = dict(np.load(saved, allow_pickle=False))
    content = json.loads(arrays["policy"].tobytes())
    change(content)
    with path.open("wb") as file:
        np.savez(file, **arrays | {"policy": np.frombuffer(json.dumps(content).encode(), np.uint8)})
    return path


@pytest.mark.parametrize("target", ["this.s", "bandit_sweep.agents.vw.json.JSONDecoder"])
def test_only_a_built_in_class_is_built_without_trust(saved, tmp_path, capsys, target):
    path = rewritten(saved, tmp_path / "p", lambda policy: policy["config"]["agent"].update(_target_=target))
    with pytest.raises(InputError, match="trust=True"):
        bandit_sweep.load_policy(path)
    assert not capsys.readouterr().out  # importing `this` would print


def test_a_file_that_is_newer_damaged_or_no_policy_is_refused(saved, tmp_path):
    with pytest.raises(InputError, match=r"format version 3.*upgrade"):
        bandit_sweep.load_policy(rewritten(saved, tmp_path / "p", lambda one: one.update(format_version=3)))
    whole = saved.read_bytes()
    zipfile.ZipFile(tmp_path / "zip", "w").close()
    torch.save({}, tmp_path / "torch")
    flipped = whole[:300] + bytes([whole[300] ^ 1]) + whole[301:]
    for content in [
        b"",
        b"a,b\n",
        whole[:-40],
        flipped,
        *((tmp_path / n).read_bytes() for n in ("zip", "torch")),
    ]:
        (tmp_path / "p").write_bytes(content)
        with pytest.raises(InputError, match="not a saved policy, or is damaged"):
            bandit_sweep.load_policy(tmp_path / "p")
    with pytest.raises(InputError, match="cannot be read"):
        bandit_sweep.load_policy(tmp_path / "absent")
