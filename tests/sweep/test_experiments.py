"""Every shipped experiment runs when cut down from the command line."""

import pytest

import bandit_sweep
from bandit_sweep.config.paths import CONF

EXPERIMENTS = sorted(file.stem for file in (CONF / "experiment").glob("*.yaml"))
NEEDS_NO_FILES = ("demo", "rofu_simulated", "yahoo")
# What would dwarf a few rounds: training a reward network or comparators, or a thousand settings.
SMALLER = {
    "benchmark": "env.name=banana,car",
    "rofu_resnet": "env.depth=8 env.width=2 env.epochs=1 env.image_size=8 "
    "model.depth=8 model.width=2 agent.ascent_steps=1",
    "rofu_real": "env.fitted_regret=false",
    "routing": "env.name=llmrouter",
    "sensitivity": "env=mushroom",
    "tuning": "env=digits update.weight_decay=0.001",
}


def write_yahoo_day(folder):
    features = "2:0.1 3:0.2 4:0.3 5:0.1 6:0.3 1:1.0"
    visits = [
        f"{t} {101 + t % 2} {t % 3 // 2} |user {features} |101 {features} |102 {features}\n"
        for t in range(200)
    ]
    (folder / "yahoo").mkdir()
    (folder / "yahoo" / "ydata-fp-td-clicks-v1_0.20090501").write_text("".join(visits))


def test_the_environment_that_is_too_short_is_named(command):
    result = command("env=linear,digits", "rounds=2000", "dry_run=true", "-m")
    assert result.returncode == 2 and result.stderr.strip().endswith("the rows of the data (env=digits)")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name != "demo")) for name in EXPERIMENTS]
)
def test_it_runs_cut_down(name, command, tmp_path, request):
    data = tmp_path if name in NEEDS_NO_FILES else request.getfixturevalue("real_data")
    write_yahoo_day(tmp_path)
    cut = ["rounds=3", "seed=0", *SMALLER.get(name, "").split()]
    quiet = ["wandb.mode=disabled", "report=false", f"hydra.sweep.dir={tmp_path / 'out'}"]
    result = command(f"+experiment={name}", *cut, *quiet, "-m", env={"BANDIT_SWEEP_DATA": str(data)})
    assert result.returncode == 0, result.stderr
    summary = bandit_sweep.load(tmp_path / "out").summary
    assert summary.agent.nunique() > 1
    assert set(zip(summary.status, summary.rounds, summary.seed, strict=True)) == {("finished", 3, 0)}
