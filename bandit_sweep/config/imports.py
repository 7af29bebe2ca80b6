"""Finds what a `_target_` names."""

import pkgutil
import re
import sys
from importlib import import_module
from typing import Any

from bandit_sweep.config.keys import names_built_in


def resolved(target: str) -> Any:
    """What a user's module draws from the global generators as it is imported is the same in any process."""
    if names_built_in(target) or re.sub(r":.*|\.\w*$", "", target) in sys.modules:
        return pkgutil.resolve_name(target)
    # It loads torch, which `status` does without, as that imports no module of the user's.
    with import_module("bandit_sweep.core.global_generators").GlobalStream("import"):
        return pkgutil.resolve_name(target)
