"""Small tables and logs, and short ways to get a policy from them."""

import warnings

import numpy as np
import pandas as pd

import bandit_sweep
from bandit_sweep.config.paths import CONF
from bandit_sweep.data.user_tables.frame_table import FrameTable

AGENTS = sorted(file.stem for file in (CONF / "agent").glob("*.yaml") if file.stem != "proposed")
ARMS = ["call", "mail", "none"]
ITEMS = pd.DataFrame({"arm": ARMS, "cost": [3.0, 1.0, 0.0], "kind": ["voice", "text", "text"]})
LOG = {"env.arm": "arm", "env.reward": "click", "env.propensity": "chance", "env.evaluation": "replay"}
FEATURES = ["age", "spend", "city"]


def customers(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 10, rows).round(1),
            "spend": rng.lognormal(3, 2, rows).round(2),
            "city": rng.choice(["Oslo", "Zürich", "New York"], rows),
        }
    )
    frame["best"] = np.where(frame["city"] == "Oslo", "mail", np.where(frame["age"] > 40, "call", "none"))
    frame.loc[::17, "age"] = np.nan
    return frame


def clicks(rows, seed=0):
    frame = customers(rows, seed)
    frame["arm"], frame["chance"] = np.random.default_rng(seed + 1).choice(ARMS, rows), 1 / 3
    return frame.assign(click=(frame["arm"] == frame["best"]).astype(int))


def played(agent, env, settings, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that so small a file says little
        return bandit_sweep.run(agent, env, settings=settings, device="cpu", **options)


def policy_of(agent, env, settings, **options):
    """That of the last seed."""
    result = played(agent, env, settings, **options)
    return result.policy(result.summary["run"].iloc[-1])


def table_policy(agent, frame, settings=None, **options):
    return policy_of(agent, "table", {"env.path": frame, "env.label": "best"} | (settings or {}), **options)


def log_policy(agent, frame, settings=None, **options):
    keys = LOG | {"env.path": frame, "env.features": FEATURES} | (settings or {})
    return policy_of(agent, "logged", keys, **options)


def contexts_of(policy, rows):
    """As the agent is shown them: [rows, features], or [rows, arms, features]."""
    return np.concatenate(
        [part.x[0].numpy() for _, part in policy._schema.contexts(policy._read(FrameTable(rows)))]
    )
