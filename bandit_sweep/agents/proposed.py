"""Proposed: the choices that another model made, as a log's column `env.proposed` holds them.

It learns nothing. The engine offers it only the proposed arm.
"""

from bandit_sweep.agents.uniform import Uniform
from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.settings import settings
from bandit_sweep.errors import InputError


@settings
class Proposed(Uniform):
    def check(self, problem: Problem) -> None:
        if not problem.proposals:
            raise InputError(
                "it needs env=logged, with the column of another model's choices in env.proposed"
            )
