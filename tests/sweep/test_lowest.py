"""Short sweeps at the lowest versions that pyproject.toml allows. `make test-lowest` installs those."""

from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from declared import lowest_versions
from packaging.version import Version
from sweeping import statuses, succeeded

from bandit_sweep import load, run

pytestmark = pytest.mark.lowest
ROWS = 300


def test_the_lowest_versions_are_the_installed_ones():
    wanted = {name: Version(lowest) for name, lowest in lowest_versions().items()}
    assert {name: Version(version(name)) for name in wanted} == wanted, "run this with `make test-lowest`"


@pytest.fixture
def tables(tmp_path):
    """A user's table as CSV and as Parquet: numbers with gaps, a category, and a label that they predict."""
    random = np.random.default_rng(0)
    species = random.integers(3, size=ROWS)
    table = pd.DataFrame(
        {
            "length": (np.cos(2 * species) + 0.3 * random.normal(size=ROWS)).round(3),
            "depth": (np.sin(2 * species) + 0.3 * random.normal(size=ROWS)).round(3),
            "island": random.choice(["Biscoe", "Dream", "Île, basse"], size=ROWS),
            "species": np.array(["adelie", "chinstrap", "gentoo"])[species],
        }
    )
    table.loc[::50, "depth"] = np.nan
    table.to_csv(tmp_path / "mine.csv", index=False)
    table.to_parquet(tmp_path / "mine.parquet", index=False)
    return "env.path=mine.csv,mine.parquet"


def test_a_users_table_is_played_tracked_and_reported(command, tables, tmp_path):
    sweep = ("agent=uniform,linucb,neural_ucb", "env=table", tables, "env.label=species", "seed=range(3)")
    options = ("hydra/launcher=local", "wandb.mode=offline", "hydra.sweep.dir=out", "-m")
    succeeded(command.start(*sweep, *options, cwd=tmp_path).wait(1200))

    out = tmp_path / "out"
    assert statuses(out) == {"finished": 18}
    summary = load(out).summary
    regret = summary.pivot(index=["agent", "seed"], columns="env.path", values="regret")
    assert regret.iloc[:, 0].to_list() == regret.iloc[:, 1].to_list()
    mean = summary.groupby("agent")["regret"].mean()
    assert mean["uniform"] == pytest.approx(ROWS * 2 / 3, rel=0.1)
    assert max(mean["linucb"], mean["neural_ucb"]) < mean["uniform"] / 2
    assert len(list(out.rglob("run-*.wandb"))) == 18
    assert "neural_ucb" in (out / "report" / "index.html").read_text()
    assert list((out / "report").rglob("*.pdf"))


def test_a_tuned_sweep_on_a_bundled_data_set_is_reported(command, tmp_path):
    sweep = ("agent=linucb,lints", "env=digits", "rounds=50", "seed=range(4)", "tune=true")
    succeeded(
        command.start(*sweep, "wandb.mode=disabled", "hydra.sweep.dir=out", "-m", cwd=tmp_path).wait(1200)
    )
    assert set(statuses(tmp_path / "out")) == {"finished"}
    assert "lints" in (tmp_path / "out" / "report" / "index.html").read_text()


def test_trees_learn():
    rounds = run("tree_ucb", "digits", rounds=300, settings={"agent.trees": 4, "agent.lr": 0.6}).rounds
    assert rounds.regret[150:].mean() < 0.8  # uniform play errs nine times in ten
