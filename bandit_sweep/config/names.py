"""A variant's name. Stored folders find their runs by it, so what goes into its digest must never change."""

import json
import re
from collections.abc import Mapping
from typing import Any

from bandit_sweep.config.description import SCALE_CONTEXTS, digest
from bandit_sweep.core.conditions import USUAL

# At these values a setting of a built-in class is switched off, and is no part of a name.
_SWITCHED_OFF: dict[str, Any] = {
    "agent.discount": 1.0,
    "agent.retry": False,
    "update.window": None,
    "env.cap_rounds": False,
    "env.scale_rewards": False,
    "env.evaluation": "replay",
    "env.hashed": [],
    "env.hash_size": 256,
    "env.offered": None,
    "env.unit": None,
    "env.proposed": None,
    "env.time": None,
    "env.sheet": None,
}
# Where one of these is left for the file to show, it enters a name as that of a plain file.
PLAIN_FILE: dict[str, Any] = {"env.encoding": "utf-8", "env.header_line": 1}


def name_of(
    choices: Mapping[str, str], settings: dict[str, Any], checksum: str, rounds: int | None, users: set[str]
) -> str:
    """AGENT-ENV-DIGEST. `users` are the groups that a user's own class fills, all of whose settings count."""
    off = {key: value for key, value in _SWITCHED_OFF.items() if key.partition(".")[0] not in users}
    off |= USUAL.settings() | {SCALE_CONTEXTS: False}
    if "env" not in users:
        settings = settings | {
            key: value for key, value in PLAIN_FILE.items() if settings.get(key, 0) is None
        }
    counted = json.dumps({key: value for key, value in settings.items() if (key, value) not in off.items()})
    # 1 and 1.0 are one value, also for a user's class that declares no types.
    normal = json.loads(counted, parse_float=lambda x: int(float(x)) if x.endswith(".0") else float(x))
    names = [choices["agent"], choices["env"]]
    safe = [re.sub(r"\W", "_", name, flags=re.ASCII)[:40] for name in names]
    return "-".join([*safe, digest([*names, normal, checksum, rounds])])
