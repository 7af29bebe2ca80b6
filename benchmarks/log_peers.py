"""Holds the four offline estimates against Open Bandit Pipeline's and vw-estimators', on the same arrays.

Neither is a dependency: `pip install --no-deps obp seaborn tqdm vw-estimators` (obp pins old libraries).
"""

import tempfile
from pathlib import Path

import numpy as np
from estimators.bandits import ips, snips
from obp import ope

import bandit_sweep
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_env
from bandit_sweep.models.reward_model import RewardModel
from benchmarks._made_up_logs import World

OBP = {
    "value": ope.DoublyRobust,
    "ips": ope.InverseProbabilityWeighting,
    "snips": ope.SelfNormalizedInverseProbabilityWeighting,
    "direct": ope.DirectMethod,
}


def main(path):
    world = World(least=0.005)
    world.log(20_000).to_parquet(path)
    settings = world.settings(path) | {"env.evaluation": "offline"}
    env = build_env(
        compose({"agent": "uniform", "env": "logged", "model": "mlp", "update": "adam"}, settings)
    )
    log = env.log
    q = np.empty((len(log), world.arms))
    for taught, judged in (env.folds.split(0, fold) for fold in env.folds.judged):
        q[judged] = RewardModel(log.users, log.shown, log.rewards, world.arms, taught)(judged)

    for agent in ("uniform", "linucb", "neural_ucb"):
        played = bandit_sweep.run(agent, "logged", settings=settings)
        ours, chosen = played.summary.iloc[0], np.eye(world.arms)[played.rounds["arm"]]
        chances = np.full_like(q, 1 / world.arms) if agent == "uniform" else chosen
        arrays = {"reward": log.rewards, "action": log.shown.astype(int), "pscore": log.propensities}
        arrays |= {"action_dist": chances[..., None], "estimated_rewards_by_reg_model": q[..., None]}
        theirs = [("obp", name, kind().estimate_policy_value(**arrays)) for name, kind in OBP.items()]
        for name, estimator in {"ips": ips.Estimator(), "snips": snips.Estimator()}.items():
            for event, arm in enumerate(log.shown):
                estimator.add_example(log.propensities[event], log.rewards[event], chances[event, arm])
            theirs.append(("vw-estimators", name, estimator.get()))
        for peer, name, value in theirs:
            print(f"{agent:11} {name:7} {ours[name]:.6f}, less {peer}'s: {ours[name] - value:+.0e}")
            assert abs(ours[name] - value) < 1e-9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        main(Path(home, "log.parquet"))
