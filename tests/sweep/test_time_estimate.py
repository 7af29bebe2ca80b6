"""What a dry run says of a sweep's time. Its accuracy is measured by `benchmarks.dry_run`."""

import pkgutil
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sweeping import succeeded

from bandit_sweep.core.messages import duration
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.pack_locks import PackLock
from bandit_sweep.sweep.timing.estimate import _unplayed
from bandit_sweep.sweep.timing.offline import sampled
from bandit_sweep.sweep.timing.rounds import extrapolated, mean_by_trend
from bandit_sweep.sweep.timing.stopwatch import ONE_OFF_WORK, OutOfTime, Stopwatch

TOTAL = r"Time: about [\d.,]+ \w+ of CPU, and [\d.,]+ \w+ with "
LOG = "env=logged env.path=log.csv env.features=[x] env.arm=arm env.reward=click env.logging=uniform"
OWN = """
from torch import nn

import bandit_sweep

def network(in_features, out_features):
    return nn.Sequential(nn.Linear(in_features, 4), nn.Tanh(), nn.Linear(4, out_features))

class Broken(bandit_sweep.Agent):
    def select(self, context):
        print("chatter")
        raise KeyError("price")

    def update(self, context, arm, reward):
        pass
"""


@pytest.fixture
def dry_run(sweep, lab):
    (lab / "own.py").write_text(OWN)
    (lab / "conf" / "model").mkdir()
    (lab / "conf" / "model" / "own.yaml").write_text("_target_: own.network")
    (lab / "conf" / "agent" / "broken.yaml").write_text("_target_: own.Broken")
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=300), "arm": rng.choice(["a", "b"], 300)})
    log.assign(click=rng.integers(2, size=300)).to_csv(lab / "log.csv", index=False)
    return lambda arguments: succeeded(sweep(*arguments.split(), "dry_run=true"))


def timed_agents(result):
    return set(re.findall(r"^  (\w+): [\d.,]+ \w+ of CPU$", result.stdout, re.MULTILINE))


@pytest.mark.parametrize(
    ("agents", "others"),
    [
        ("neural_linear,tree_ts,kernel_ucb", "env=linear rounds=20000 feedback.delay=500"),
        ("dawdler", "model=own agent.gamma=0.1,1"),
        ("linucb,greedy", f"{LOG} env.evaluation=replay"),
        ("linucb,greedy,kernel_ts,counter", LOG),
    ],
    ids=["live", "own", "replay", "offline"],
)
def test_every_agent_has_a_time(dry_run, lab, agents, others):
    result = dry_run(f"agent={agents} {others}")
    assert re.search(TOTAL + "1 job at a time\n", result.stdout), result.stderr
    assert timed_agents(result) == set(agents.split(","))
    assert not (lab / "out").exists()


@pytest.mark.parametrize("env", ["env=linear", LOG], ids=["live", "offline"])
def test_an_agent_that_fails_is_named_and_left_out(dry_run, env):
    result = dry_run(f"agent=broken,uniform seed=0,1 {env}")
    assert re.search(
        r"agent=broken on env=\w+ could not be timed, as it raised KeyError: 'price'", result.stderr
    )
    assert "that leaves out 2 runs" in result.stdout and timed_agents(result) == {"uniform"}
    assert "chatter" not in result.stdout and "Downloads: none" in result.stdout


def test_the_wall_time_is_that_of_the_launcher(dry_run):
    limited = "hydra/launcher=slurm_cpu hydra.launcher.array_parallelism=3"
    printed = dry_run(f"agent=uniform rounds=5 seed=range(5) max_lanes=1 {limited}").stdout
    assert re.search(TOTAL + "3 jobs at a time, on machines like this one", printed)


def test_finished_runs_cost_nothing_and_the_folder_is_left_alone(dry_run, sweep, command, lab):
    def files():
        return {path: path.read_bytes() for path in (lab / "out").rglob("*") if path.is_file()}

    succeeded(sweep("agent=uniform,linucb", "rounds=20"))
    before = files()
    assert "Time" not in dry_run("agent=uniform rounds=20").stdout
    assert timed_agents(dry_run("agent=uniform,lints rounds=20")) == {"lints"}
    assert files() == before
    (finished,) = (lab / "out" / "runs").glob("linucb*")
    finished.rename(lab / "lost")
    assert timed_agents(succeeded(command("resume", lab / "out", "dry_run=true"))) == {"linucb"}


def test_the_rounds_before_a_checkpoint_are_left_out(sweep, lab):
    succeeded(sweep("agent=uniform", "rounds=5"))
    folder, pack = Folder(lab / "out"), SimpleNamespace(name="pack", first=SimpleNamespace(horizon=1000))
    folder.work.mkdir(exist_ok=True)
    lock = PackLock(folder, pack.name)
    lock.beat(750, stopped="its time was up")
    assert _unplayed(pack, folder) == 1
    lock.checkpoint.touch()
    assert _unplayed(pack, folder) == 0.25


def test_a_round_that_never_ends_is_cut_short():
    with pytest.raises(OutOfTime), Stopwatch(0.01):
        while True:
            pass


def test_the_functions_of_one_off_work_exist():
    for name in (*ONE_OFF_WORK["kernels"], *ONE_OFF_WORK["recording"]):
        function = pkgutil.resolve_name(name)
        assert f"{function.__module__}.{function.__qualname__}" == name


@pytest.mark.parametrize("power", [0, 1, 2, 3])
def test_rounds_that_grow_slower_are_extrapolated(power):
    times = 1 + (np.arange(10_000) / 100) ** power
    assert mean_by_trend(times[:400], len(times)) == pytest.approx(times.mean(), rel=0.05)


def test_one_slow_round_is_no_trend():
    assert mean_by_trend(np.array([1.0] * 99 + [101.0]), 10**6) == 2


def test_a_fixed_cost_is_not_scaled_with_the_rows():
    assert extrapolated({100: 3.0, 200: 4.0}, 1000) == pytest.approx(12)
    assert extrapolated({100: 3.0}, 1000) == pytest.approx(30)


@pytest.mark.parametrize("first_call", [0.05, 0.5])
def test_what_only_the_first_sample_costs_is_not_scaled_with_the_rows(first_call):
    spent = []
    clock = SimpleNamespace(cpu=lambda: sum(spent), left=lambda: 5 - sum(spent))
    times = sampled(
        lambda rows: spent.append(rows / 1e4 + first_call * (not spent)), (8, 64, 250), 999, clock
    )
    assert extrapolated(times, 100_000) == pytest.approx(10)


def test_a_duration_has_a_fitting_unit():
    assert [*map(duration, (0.34, 45.2, 150, 7200, 10**6))] == [
        "0.3 s",
        "45 s",
        "2.5 min",
        "2.0 h",
        "12 days",
    ]
