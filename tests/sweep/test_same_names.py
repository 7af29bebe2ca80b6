"""New built-in files break no command that worked before them."""

import sys

import pytest
from sweeping import records, refused, succeeded

from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import composing
from bandit_sweep.sweep.compose.expand import variants_of
from bandit_sweep.sweep.compose.grids import read_command_line


@pytest.mark.parametrize("name", ["linucb", "neural_ucb"])
def test_a_users_file_wins_over_a_built_in_one_and_that_is_said(sweep, command, lab, name):
    (lab / "conf" / "agent" / "counter.yaml").rename(lab / "conf" / "agent" / f"{name}.yaml")
    (lab / "conf" / "config.yaml").write_text("of: another program")
    said = succeeded(sweep(f"agent={name}", "env=linear", "rounds=3")).stderr
    assert said.count(f"conf/agent/{name}.yaml is used in place of the built-in") == 1
    assert [one["settings"]["agent._target_"] for one in records(lab / "out").values()] == ["mine.Counter"]
    shown = succeeded(command("--config-dir", "conf", f"agent={name}", "--cfg", "job", cwd=lab))
    assert "mine.Counter" in shown.stdout


def test_so_does_a_launcher(tmp_path):
    (tmp_path / "hydra" / "launcher").mkdir(parents=True)
    (tmp_path / "hydra" / "launcher" / "local.yaml").write_text("defaults: [joblib]\nn_jobs: 7")
    with composing([tmp_path]) as composer:
        assert composer.compose(["hydra/launcher=local"]).hydra.launcher.n_jobs == 7


def test_a_file_cannot_extend_the_built_in_one_that_it_replaces(tmp_path):
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent" / "linucb.yaml").write_text("defaults: [linucb, _self_]")
    with composing([tmp_path]) as composer, pytest.raises(InputError, match="includes itself"):
        composer.compose(["agent=linucb"])


def test_two_files_of_the_users_with_one_name_are_refused(tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder / "env").mkdir(parents=True)
        (tmp_path / folder / "env" / "mnist.yaml").write_text("_target_: mine.Images")
    refusal = pytest.raises(InputError, match=r"b/env/mnist\.yaml would be ignored")
    with composing([tmp_path / "a", tmp_path / "b"]) as composer, refusal:
        composer.compose(["env=mnist"])


def test_a_file_on_hydras_own_search_path_is_not_ignored_in_silence(sweep, lab):
    (lab / "more" / "agent").mkdir(parents=True)
    (lab / "more" / "agent" / "fastcb.yaml").write_text("_target_: mine.Counter")
    assert "would be ignored" in refused(sweep(f"hydra.searchpath=[file://{lab}/more]", "agent=fastcb"))


def test_a_pattern_passes_over_an_agent_whose_extra_is_missing(monkeypatch):
    with composing([]) as composer:
        every = read_command_line(composer, ["agent=glob(*)"]).axes["agent"].values
        monkeypatch.setitem(sys.modules, "vowpalwabbit", None)
        without = read_command_line(composer, ["agent=glob(*)"]).axes["agent"].values
    assert set(every) - set(without) == {"vw"}


@pytest.mark.parametrize(
    ("line", "played"),
    [
        ("agent=glob(p*)", ["param_noise"]),
        ("agent=glob(p*) +env.proposed=old", ["param_noise", "proposed"]),
        ("agent=param_noise,proposed", ["param_noise", "proposed"]),
    ],
)
def test_a_pattern_passes_over_the_proposed_agent_unless_a_column_proposes(line, played):
    with composing([]) as composer:
        variants = variants_of(composer, composer.compose([]), read_command_line(composer, line.split()))
    assert [variant.choices["agent"] for variant in variants] == played
