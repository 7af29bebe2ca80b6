"""The best single arm as a policy, which needs no features.

It is LinUCB on a constant context. So it takes the best arm on offer, and explores and learns like any other.
"""

import torch

from bandit_sweep.config.build import build_agent
from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.features.schema import Schema
from bandit_sweep.policies.stored import StoredPolicy
from bandit_sweep.toolkit import LinearAgent

_CONFIG = {
    "agent": {"_target_": "bandit_sweep.agents.linucb.LinUCB", "alpha": 0.6, "lam": 1e-9, "discount": 1.0}
}


def single_arm_policy(env: LogEnvironment) -> StoredPolicy:
    known, scale = env.log.schema, env.reward_scale()
    means, events = map(torch.from_numpy, env.single_arm)
    problem = Problem(len(known.arm_names), (1,), False, env.folds.events)
    agent = build_agent(_CONFIG)
    assert isinstance(agent, LinearAgent)
    agent.start(problem, Lanes((0,), torch.device("cpu")))

    # Each arm has one row, which weighs as much as its events.
    rows = torch.stack([torch.ones_like(means), scale(means) if scale else means], 1)
    moments = events.clamp(min=1)[:, None, None] * rows[:, :, None] * rows[:, None]
    agent.ridge.rebuild_from_moments(moments[None], events[None].round())
    agent.round = problem.rounds
    schema = Schema(known.arm_names, None, known.saved, known.offered, arm_column=known.arm_column).as_json()
    parts = {"run": "the best single arm", "config": _CONFIG, "seed": 0, "reads_rows": False}
    return StoredPolicy.of(problem, scale, env.log.rewards, rows=schema, learned=agent.export(0), **parts)
