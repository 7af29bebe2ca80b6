"""PMLB's thirty tables and the two MNISTs, and what a sweep over many tables needs."""

import gzip
import hashlib
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import bandit_sweep
from bandit_sweep.data import pmlb
from bandit_sweep.errors import InputError

QUIET = ["wandb.mode=disabled", "report=false", "hydra.sweep.dir=out", "-m"]


def test_the_manifest_pins_thirty_tables_in_two_halves():
    tables = pmlb.manifest()
    assert Counter(table["half"] for table in tables.values()) == {"tuning": 15, "test": 15}
    assert pmlb.tables_of(["all"]) == pmlb.tables_of(["tuning", "test"]) == list(tables)
    assert pmlb.tables_of(["car", "absent"]) == ["car", "absent"]
    for table in tables.values():
        assert re.fullmatch(r"https://.*/raw/[0-9a-f]{40}/datasets/.*\.tsv\.gz", table["url"])
        assert re.fullmatch(r"[0-9a-f]{64}", table["sha256"])


@pytest.mark.parametrize("name", list(pmlb.manifest()))
@pytest.mark.long
def test_a_real_table_is_what_pandas_reads(make_real, real_data, name):
    path, table = real_data / "pmlb" / f"{name}.tsv.gz", pmlb.manifest()[name]
    if not path.exists():
        pytest.skip(f"{path} is absent")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == table["sha256"]
    frame, rows = pd.read_csv(path, sep="\t"), make_real("pmlb", name=name, scaling="none").rows
    assert np.array_equal(np.array(rows.description.arm_names, float)[rows.outcomes], frame.pop("target"))
    categorical = range(table["features"]) if table["categorical"] == "all" else table["categorical"]
    parts = [pd.get_dummies(frame[c]) if at in categorical else frame[c] for at, c in enumerate(frame)]
    assert np.allclose(rows.x[:, :-1], np.column_stack(parts).astype(np.float32), rtol=1e-6, atol=0)
    assert not rows.description.sample


def test_real_mnist_has_its_known_labels(make_real, real_data):
    if not (real_data / "mnist").exists():
        pytest.skip("the data folder has no mnist/")
    env = make_real("mnist")
    assert env.rows.outcomes[:8].tolist() == [7, 2, 1, 0, 4, 1, 4, 9]
    assert np.bincount(env.rows.outcomes).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert (env.problem(None).shape, env.problem(None).rounds, env.warnings()) == ((1, 28, 28), 10_000, [])


def test_images_keep_their_rows_and_columns(make, unroll, generated_data):
    stored = gzip.decompress((generated_data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    pixels = np.frombuffer(stored[16:], np.uint8).reshape(300, 1, 6, 8)
    assert np.allclose(unroll(make("mnist", shuffle=False), 300).x[0] * 255, pixels)
    assert make("mnist", intercept=True).problem(None).shape == (49,)


@pytest.mark.parametrize(
    ("part", "damage", "message"),
    [
        ("images-idx3", lambda stored: stored[:-48], "an IDX file of images"),
        ("labels-idx1", lambda stored: b"", "an IDX file of labels"),
        ("labels-idx1", lambda stored: stored[:-1] + b"\x0a", "a label from 0 to 9 for 300 images"),
        ("labels-idx1", lambda stored: stored[:4] + b"\0\0\0\1\0", "a label from 0 to 9 for 300 images"),
    ],
)
def test_a_damaged_file_of_images_is_refused(
    configured, generated_data, tmp_path, monkeypatch, part, damage, message
):
    path = shutil.copytree(generated_data / "mnist", tmp_path / "mnist") / f"t10k-{part}-ubyte.gz"
    path.write_bytes(gzip.compress(damage(gzip.decompress(path.read_bytes()))))
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(tmp_path))
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        configured("mnist").problem(None)


@pytest.mark.filterwarnings("ignore:.*not the publisher's file")
@pytest.mark.parametrize(("agent", "model"), [("linucb", "mlp"), ("greedy", "resnet")])
def test_images_are_played_flat_or_by_a_resnet(generated_data, monkeypatch, agent, model):
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(generated_data))
    small = {"model.depth": 8, "model.width": 2, "update.steps": 1} if model == "resnet" else {}
    results = bandit_sweep.run(agent, "fashion_mnist", model=model, rounds=12, settings=small)
    assert results.summary[["status", "rounds"]].to_numpy().tolist() == [["finished", 12]]


def test_rounds_are_capped_and_the_run_keeps_its_name(command, generated_data, tmp_path):
    for rounds in (2000, 300):
        sweep = [
            "+experiment=benchmark",
            "agent=uniform",
            "seed=0",
            "env.name=car,credit_g",
            f"rounds={rounds}",
        ]
        done = command(*sweep, *QUIET, cwd=tmp_path, env={"BANDIT_SWEEP_DATA": str(generated_data)})
        assert done.returncode == 0, done.stderr
        assert ("fewer rows than rounds=2000" in done.stdout) == (rounds == 2000)
    summary = bandit_sweep.load(tmp_path / "out").summary
    assert sorted(zip(summary["env.name"], summary.rounds, strict=True)) == [("car", 300), ("credit_g", 300)]


def test_a_users_table_is_capped_only_if_asked(configured, tmp_path):
    (tmp_path / "short.csv").write_text("x,y\n1,a\n2,b\n3,a\n")
    keys = {"path": str(tmp_path / "short.csv"), "label": "y"}
    with pytest.raises(InputError, match=r"at most 3, .*env\.cap_rounds=true"):
        configured("table", **keys).problem(9)
    assert [configured("table", cap_rounds=True, **keys).problem(rounds).rounds for rounds in (2, 9)] == [
        2,
        3,
    ]


@pytest.mark.parametrize("arguments", [["fetch", "pmlb"], ["env=pmlb", "agent=uniform", *QUIET]])
def test_every_table_that_fails_is_named(command, generated_data, tmp_path, arguments):
    folder = shutil.copytree(generated_data / "pmlb", tmp_path / "pmlb")
    broken = [name for name in pmlb.manifest() if name not in ("car", "credit_g")]
    for name in broken:  # present, so that nothing is downloaded
        (folder / f"{name}.tsv.gz").write_text("cut")
    done = command(*arguments, cwd=tmp_path, env={"BANDIT_SWEEP_DATA": str(tmp_path)})
    assert done.returncode == 2
    assert re.findall(r"does not decompress.*env\.name=(\w+)", done.stderr) == broken
    assert done.stdout.count("is ready") == 2 * ("fetch" in arguments)
    assert not (tmp_path / "out").exists()
