"""How a policy's file is written, and what becomes of one that is damaged."""

import dataclasses
import fcntl
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from customers import customers, table_policy

import bandit_sweep
from bandit_sweep.errors import InputError
from bandit_sweep.models import sketch
from bandit_sweep.policies.stored import read_policy

ROWS = customers(30, seed=1)
KILLED = """
import os, signal, sys
from pathlib import Path
from bandit_sweep.policies.saving import save_file
os.fsync = lambda handle: os.kill(os.getpid(), signal.SIGKILL)
if sys.argv[2] == "named":
    del os.O_TMPFILE
save_file(Path(sys.argv[1]), b"new")
"""


@pytest.fixture(scope="module")
def policy():
    return table_policy("linucb", customers(100))


@pytest.fixture(params=["unnamed", "named"])
def drafts(request, monkeypatch):
    """Only Linux has files without a name."""
    if not hasattr(os, "O_TMPFILE"):
        pytest.skip("both kinds of draft are tested on Linux")
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE")
    return request.param


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_keeps_a_files_mode_and_its_link(policy, tmp_path, mode, drafts):
    (tmp_path / "models").mkdir()
    target, link = tmp_path / "models" / "v1.npz", tmp_path / "current.npz"
    target.touch()
    target.chmod(mode)
    link.symlink_to("models/v1.npz")
    policy.save(link)
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == mode
    assert bandit_sweep.load_policy(target).select(ROWS).equals(policy.select(ROWS))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["current.npz", "models", "v1.npz"]


def test_a_new_file_has_the_usual_mode(policy, tmp_path, drafts):
    policy.save(tmp_path / "policy")
    (tmp_path / "other").touch()
    assert (tmp_path / "policy").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_kill_leaves_the_old_file_and_no_pile_of_drafts(policy, tmp_path, drafts):
    policy.save(path := tmp_path / "policy[1].npz")
    before = path.read_bytes()
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", KILLED, path, drafts]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before and len(list(tmp_path.iterdir())) == (1 if drafts == "unnamed" else 2)
    with (tmp_path / "policy[1].npz.0123abcd.draft").open("wb") as in_use:
        fcntl.flock(in_use, fcntl.LOCK_EX)
        policy.save(path)
        assert {one.name for one in tmp_path.iterdir()} == {path.name, "policy[1].npz.0123abcd.draft"}


def test_a_flipped_bit_is_called_damage_or_changes_nothing(policy, tmp_path):
    policy.save(path := tmp_path / "policy")
    whole, stored, damaged = path.read_bytes(), read_policy(path).as_bytes(), 0
    rng = np.random.default_rng(0)
    for place, bit in zip(rng.integers(len(whole), size=1000), rng.integers(8, size=1000), strict=True):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
        try:
            assert read_policy(path).as_bytes() == stored
        except InputError as error:
            damaged += 1
            assert "is damaged" in str(error)
    assert damaged > 700


def test_autos_projection_is_saved_and_not_drawn_again(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 400))).assign(best=rng.integers(3, size=60))
    policy = table_policy("auto", frame)
    policy.save(tmp_path / "policy")
    monkeypatch.setattr(sketch, "generator", lambda *purpose: np.random.default_rng(1))
    assert policy._agent._sketch.matrix is not None
    pd.testing.assert_frame_equal(
        bandit_sweep.load_policy(tmp_path / "policy").predict(frame), policy.predict(frame)
    )


@pytest.mark.parametrize("algorithm", ["regcb_disjoint", "regcb", "greedy", "cover", "bag", "squarecb"])
def test_vw_is_loaded_from_its_model_and_learns_no_example_again(algorithm, tmp_path):
    policy = table_policy("vw", customers(200), {"agent.algorithm": algorithm})
    policy.save(tmp_path / "policy")
    again = bandit_sweep.load_policy(tmp_path / "policy")
    assert again._agent.examples == [[]] and again.select(ROWS, seed=0).equals(policy.select(ROWS, seed=0))
    assert (again.select(ROWS, seed=0)["arm"] == ROWS["best"]).mean() > 0.6


def test_a_model_of_vw_with_options_of_its_own_is_refused(tmp_path):
    table_policy("vw", customers(20)).save(path := tmp_path / "policy")
    stored = read_policy(path)
    model = stored.learned["model"].replace(b"--quadratic sa", b"-p written.txt")
    path.write_bytes(dataclasses.replace(stored, learned=stored.learned | {"model": model}).as_bytes())
    with pytest.raises(InputError, match="options that its agent does not set"):
        bandit_sweep.load_policy(path)
