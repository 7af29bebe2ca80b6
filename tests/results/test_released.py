"""What users stored or copied with the release, commit bc874ec, works with every later one.

That commit wrote version_1_released/. released_yaml/ holds copies of its YAML files, and names.json the names
that it gave their runs.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from omegaconf import OmegaConf

import bandit_sweep
from bandit_sweep.agents import linucb
from bandit_sweep.commands.cli import main
from bandit_sweep.config.added import AS_BEFORE
from bandit_sweep.config.build import build_env
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models import training
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.sweep.compose.composer import composing
from bandit_sweep.sweep.compose.expand import variants_of
from bandit_sweep.sweep.compose.grids import read_command_line
from bandit_sweep.sweep.plan.planner import Planner

HERE = Path(__file__).parent
YAML = HERE / "released_yaml"
NAMES = json.loads((YAML / "names.json").read_text())
QUIET = ("wandb.mode=disabled", "report=false")


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(HERE / "version_1_released", tmp_path / "stored"))


@pytest.fixture
def later_release(monkeypatch):
    """In which LinUCB and the training of networks have each gained a setting."""
    for module, name in ((linucb, "LinUCB"), (training, "Training")):
        fields = {"__annotations__": {"novelty": Positive}, "__module__": module.__name__}
        monkeypatch.setattr(module, name, settings(type(name, (getattr(module, name),), fields)))
        target = f"{module.__name__}.{name}"
        monkeypatch.setitem(AS_BEFORE, target, AS_BEFORE.get(target, {}) | {"novelty": 1})


def bits(folder, pattern="*"):
    return {path.parent.name: path.read_bytes() for path in folder.glob(f"runs/{pattern}/rounds.parquet")}


def names_of(line):
    with composing([YAML]) as composer:
        typed = read_command_line(composer, line.split())
        variants = variants_of(composer, composer.compose(typed.shared), typed)
    packs = Planner("").plan(variants, typed.axes, dry_run=False)
    return sorted(run.description.name for pack in packs for run in pack.runs)


def test_its_folder_loads_whole(stored):
    results = bandit_sweep.load(stored)
    written = pd.read_csv(stored / "summary.csv")
    same = ["run", "status", "rounds", "regret", "reward", "relative_ctr", "env.path", "agent.alpha"]
    pd.testing.assert_frame_equal(results.summary[same], written[same], check_dtype=False)
    assert list(results.summary.columns) == list(written.columns)
    assert set(results.summary["status"]) == {"finished", "failed", "interrupted", "pending"}
    assert len(results.rounds) == 8 * 30
    packs = {pack.first.env: pack.first for plan in read_plans(Folder(stored)) for pack in plan.packs}
    assert (packs["logged"].evaluation, packs["ranking"].evaluation) == ("replay", "live")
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


def test_a_folder_from_before_the_loss_was_a_setting_resumes(command, tmp_path):
    stored = Path(shutil.copytree(HERE / "version_1", tmp_path / "stored"))
    deleted = next(stored.glob("runs/greedy-*"))
    expected = pd.read_parquet(deleted / "rounds.parquet")
    shutil.rmtree(deleted)
    command("resume", stored, "allow_changed_code=true")
    pd.testing.assert_frame_equal(pd.read_parquet(deleted / "rounds.parquet"), expected)


def test_its_plans_resume_after_a_setting_is_added(stored, later_release):
    deleted = next(stored.glob("runs/greedy-*"))
    shutil.rmtree(deleted)
    main(["resume", str(stored), "allow_changed_code=true"])
    results = bandit_sweep.load(stored)
    assert results.summary["status"].value_counts().to_dict() == {"finished": 10, "failed": 2}
    assert results.record(deleted.name)["settings"]["update.novelty"] == 1


@pytest.mark.parametrize("line", NAMES["made_up"])
def test_its_yaml_keeps_its_runs_names_after_a_setting_is_added(line, later_release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(
        "a,arm,reward\n" + "".join(f"{i % 7},{'xyz'[i % 3]},{i % 2}\n" for i in range(90))
    )
    Path("rank.txt").write_text("".join(f"{i % 3} qid:{i // 4} 1:{i % 5} 2:{i % 7}\n" for i in range(40)))
    assert names_of(line) == sorted(NAMES["made_up"][line])


@pytest.mark.parametrize("line", NAMES["real"])
@pytest.mark.long
def test_its_yaml_keeps_its_runs_names_on_the_publishers_files(line, real_data):
    assert names_of(line) == sorted(NAMES["real"][line])


def test_an_added_setting_can_be_swept_over_a_file_that_lacks_it(later_release):
    as_before, changed = (
        names_of(f"agent=my_linucb env=my_digits agent.novelty={value}") for value in (1, 2)
    )
    assert as_before[0] in next(iter(NAMES["made_up"].values()))
    assert changed != as_before


def test_every_file_of_its_yaml_still_builds():
    own = {"path": "a.csv", "label": "y", "arm": "a", "reward": "r", "features": ["x"], "logging": "uniform"}
    for file in (YAML / "env").iterdir():
        node = OmegaConf.to_container(OmegaConf.load(file))
        if "path" in node:
            node |= {key: value for key, value in own.items() if key in node}
        assert f"{type(build_env({'env': node})).__module__}." in node["_target_"]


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


PAPERS = [
    "uci",
    "sensitivity",
    "web10k",
    "open_bandit",
    "yahoo",
    "rofu_simulated",
    "rofu_resnet",
    "rofu_real",
]
SET_BY_THE_PAPERS = {
    "agent": {"anchored", "ascent_steps", "step_size"},
    "update": {"loss", "lr", "every", "steps", "dense_rounds"},
}


def configs_of(line):
    with composing([YAML]) as composer:
        typed = read_command_line(composer, line.split())
        variants = variants_of(composer, composer.compose(typed.shared), typed)
    return [(variant.choices["agent"], variant.config) for variant in variants]


@pytest.mark.long
@pytest.mark.parametrize("experiment", PAPERS)
def test_a_papers_experiment_keeps_its_defaults(experiment):
    played = configs_of(f"+experiment={experiment}")
    names = ",".join({f"my_{agent}" for agent, _ in played})
    released = dict(configs_of(f"agent={names} update=my_adam env=my_digits"))
    for agent, config in played:
        for group, theirs in SET_BY_THE_PAPERS.items():
            then, now = released[f"my_{agent}"][group], config[group]
            assert {key for key in then if then[key] != now[key]} <= theirs, agent


def test_a_pinned_default_can_still_be_tuned():
    played = configs_of("+experiment=uci agent=linucb,npr env=shuttle tune=true")
    for agent, key in (("linucb", "alpha"), ("npr", "sigma")):
        assert len({config["agent"][key] for name, config in played if name == agent}) == 4
