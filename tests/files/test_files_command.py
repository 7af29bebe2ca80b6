"""Users' files through the real command."""

import numpy as np
import pytest

import bandit_sweep

QUIET = ("wandb.mode=disabled", "report=false", "hydra.sweep.dir=out")


def test_a_replay_tells_which_agent_learns_best(command, save, tmp_path):
    rng = np.random.default_rng(0)
    arm, user = rng.integers(2, size=1_200), rng.integers(2, size=1_200)
    save(Offer=np.array(["=hat", "<shoe>"])[arm], click=(arm == user) * 1, group=np.array(["a", "b"])[user])
    keys = (
        "env=logged env.path=data.csv env.arm=offer env.reward=click env.features=[group] env.logging=uniform"
    )
    done = command("agent=uniform,linucb", *keys.split(), "env.evaluation=replay", *QUIET, "-m", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "expect about 600 rounds" in done.stdout
    results = bandit_sweep.load(tmp_path / "out")
    summary = results.summary.set_index("agent")
    assert summary["relative_ctr"].to_dict() == pytest.approx({"uniform": 1, "linucb": 2}, abs=0.15)
    assert summary["regret"].isna().all()
    run = summary.loc["linucb", "run"]
    names, rounds = np.array(results.record(run)["data"]["arm_names"]), results.rounds_of(run)
    assert names[rounds["arm"]].tolist() == np.array(["=hat", "<shoe>"])[arm[rounds["event"]]].tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("env=table env.path=data.csv env.label=plan env.header_line=1", "env.header_line=2"),
        (
            "env=table env.path=data.csv env.header_line=2 env.label=plan env.features=[1.10]",
            "Quote the name",
        ),
        ("env=table env.path=absent.csv env.label=plan", "no such file"),
        ("env=logged env.path=data.csv env.arm=a env.reward=b env.logging=uniform", "env.features"),
    ],
)
def test_bad_input_is_one_line(command, save, tmp_path, keys, message):
    save("Title\n1.1,1.10,plan\n1,3,a\n2,4,b\n")
    done = command("agent=uniform", *keys.split(), *QUIET, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
