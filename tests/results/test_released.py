"""What users stored or copied with the release, commit bc874ec, works with every later one.

That commit wrote version_1_released/. released_yaml/ holds a copy of its YAML file for each class that has
gained a setting since.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from omegaconf import OmegaConf
from stored_folders import bits, described, names_of

import bandit_sweep
from bandit_sweep.config.keys import settings_in
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.evaluations import LIVE, REPLAY
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.sweep.compose.composer import composing
from bandit_sweep.sweep.compose.expand import variants_of
from bandit_sweep.sweep.compose.grids import read_command_line

HERE = Path(__file__).parent
YAML = HERE / "released_yaml"
QUIET = ("wandb.mode=disabled", "report=false")
# What that commit called the runs of its own files.
NAMES = ["my_lints-digits-accad4e6155a", "my_linucb-digits-f1851b9cb6c9", "neural_ts-digits-83b91da98ba9"]


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(HERE / "version_1_released", tmp_path / "stored"))


def test_its_folder_loads_whole(stored):
    results = bandit_sweep.load(stored)
    written = pd.read_csv(stored / "summary.csv")
    same = ["run", "status", "rounds", "regret", "reward", "relative_ctr", "env.path", "agent.alpha"]
    pd.testing.assert_frame_equal(results.summary[same], written[same], check_dtype=False)
    assert list(results.summary.columns) == list(written.columns)
    assert set(results.summary["status"]) == {"finished", "failed", "interrupted", "pending"}
    assert len(results.rounds) == 8 * 30
    packs = {pack.first.env: pack.first for plan in read_plans(Folder(stored)) for pack in plan.packs}
    assert (packs["logged"].evaluation, packs["ranking"].evaluation) == (REPLAY, LIVE)
    assert packs["ranking"].kind_of("document") == packs["logged"].kind_of("event") == "index"


def test_its_folder_resumes_to_the_end_and_reports(stored, command, tmp_path):
    before = bits(stored)
    assert "allow_changed_code=true" in command("resume", stored).stderr
    command("resume", stored, "allow_changed_code=true", "report=true")
    summary = bandit_sweep.load(stored).summary
    assert summary["status"].value_counts().to_dict() == {"finished": 10, "failed": 2}  # those diverge again
    assert bits(stored).items() > before.items()
    assert "wheel" in (stored / "report" / "index.html").read_text()

    fresh = tmp_path / "fresh"
    sweep = (
        "agent=linucb",
        "env=wheel",
        "agent.alpha=0.1,1",
        "rounds=8000",
        f"hydra.sweep.dir={fresh}",
        "-m",
    )
    assert command(*sweep, *QUIET).returncode == 0
    assert bits(stored, "*wheel*") == bits(fresh)


def test_a_deleted_run_is_played_again_with_the_values_of_its_plan(stored, command):
    deleted = next(stored.glob("runs/greedy-*"))
    expected = pd.read_parquet(deleted / "rounds.parquet")
    shutil.rmtree(deleted)
    shutil.rmtree(stored / "plans" / "0003")
    command("resume", stored, "allow_changed_code=true")
    pd.testing.assert_frame_equal(pd.read_parquet(deleted / "rounds.parquet"), expected)


def test_a_plan_that_names_a_users_subclass_resumes(stored, command, tmp_path):
    (tmp_path / "mine.py").write_text("from bandit_sweep.agents.linucb import LinUCB\nclass Own(LinUCB): ...")
    plan = stored / "plans" / "0003" / "plan.json"
    text = plan.read_text().replace("bandit_sweep.agents.linucb.LinUCB", "mine.Own")
    plan.write_text(text.replace(": 8000", ": 20"))
    command("resume", stored, "allow_changed_code=true", cwd=tmp_path)
    assert bandit_sweep.load(stored).summary.query("env == 'wheel'")["status"].tolist() == ["finished"] * 2


def test_its_plans_keep_what_later_defaults_changed(stored):
    packs = {pack.first.env: pack.first for plan in read_plans(Folder(stored)) for pack in plan.packs}
    for name in ("logged", "ranking"):
        assert (
            packs[name].config["env"]["scale_rewards"] is packs[name].settings["env.scale_rewards"] is False
        )


def test_its_folder_reports_the_logging_policy_of_a_uniform_log(stored, command):
    assert command("report", stored).returncode == 0
    row = pd.read_csv(stored / "report" / "verdict.csv").set_index("agent").loc["logging policy"]
    assert row["mean"] == pytest.approx(116 / 300)
    assert row["high"] - row["mean"] == pytest.approx(1.968 * 0.028116, rel=1e-3)  # Student's t, with 299


def test_and_names_none_where_the_log_had_propensities(stored, command):
    plan = stored / "plans" / "0002" / "plan.json"
    plan.write_text(plan.read_text().replace('"logging": "uniform"', '"logging": null'))
    assert command("report", stored).returncode == 0
    assert "logging policy" not in set(pd.read_csv(stored / "report" / "verdict.csv")["agent"])


def test_copies_of_its_agents_and_training_keep_their_runs_names():
    line = "agent=my_lints,my_linucb,neural_ts agent.retry=false update=my_adam rounds=2"
    assert sorted(NAMES) == names_of(line, [YAML])


@pytest.mark.parametrize("file", sorted(YAML.glob("*/*.yaml")), ids=lambda file: file.stem)
def test_a_copy_of_its_yaml_keeps_its_values_and_takes_todays_for_the_rest(file):
    group = file.parent.name
    then, today = (
        settings_in(OmegaConf.to_container(OmegaConf.load(path)))
        for path in (file, CONF / group / file.name.removeprefix("my_"))
    )
    required = [f"{group}.{name}=x" for name, value in today.items() if value == "???"]
    with composing([YAML]) as composer:
        line = read_command_line(composer, [f"{group}={file.stem}", *required])
        (variant,) = variants_of(composer, composer.compose([]), line)
    assert today.keys() > then.keys()
    for name, value in (today | then).items():
        written = OmegaConf.create(f"value: {str(value).removeprefix('${preferred:').removesuffix('}')}")
        expected = written.value if "${" in str(value) else "x" if value == "???" else value
        assert variant.config[group][name] == expected, name


def test_copies_of_its_environments_are_planned(monkeypatch):
    monkeypatch.chdir(HERE / "version_2_inputs")
    log = "env.arm=arm env.reward=click env.features=[age] env.logging=uniform env.label=arm"
    runs = described(f"agent=linucb env=my_table,my_logged env.path=log.csv {log}", [YAML])
    runs |= described("agent=linucb env=my_ranking env.path=rank.txt", [YAML])
    assert [(run.config["env"]["scaling"], run.config["env"]["scale_rewards"]) for run in runs.values()] == [
        ("standard", True)
    ] * 3


def test_what_a_plan_stores_changes_only_with_its_version(stored, command):
    """A field that is added to a plan, a pack or a description needs a new version, and an upgrade."""
    command("agent=uniform", "rounds=2", f"hydra.run.dir={stored}", "allow_changed_code=true", *QUIET)
    plan = json.loads((stored / "plans" / "0004" / "plan.json").read_text())
    (pack,), (description,) = plan["packs"], plan["descriptions"]
    assert plan["format_version"] == 2
    assert [
        " ".join(part) for part in (plan, pack, description, description["data"], description["cost"])
    ] == [
        "format_version name packs jobs options launcher module_dirs data_dir descriptions",
        "name runs sources code command",
        "name agent env presets config settings paths tuned data evaluation columns horizon cost",
        "checksum preprocessing files rows sample arm_names details",
        "lane_work lane_bytes resident_bytes",
    ]


def configs_of(line):
    with composing([]) as composer:
        typed = read_command_line(composer, line.split())
        variants = variants_of(composer, composer.compose(typed.shared), typed)
    return [(variant.choices["agent"], variant.config) for variant in variants]


def test_a_pinned_default_can_still_be_tuned():
    played = configs_of("+experiment=uci agent=linucb,npr env=shuttle tune=true")
    for agent, key in (("linucb", "alpha"), ("npr", "sigma")):
        assert len({config["agent"][key] for name, config in played if name == agent}) == 4
