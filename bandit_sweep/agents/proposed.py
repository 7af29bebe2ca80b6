"""Proposed: the choices that another model made, as a log's column `env.proposed` holds them.

It learns nothing. The engine offers it only the proposed arm.
"""

from bandit_sweep.agents.uniform import Uniform
from bandit_sweep.toolkit import InputError, Problem, settings


@settings
class Proposed(Uniform):
    follows_proposals = True

    def check(self, problem: Problem) -> None:
        if not problem.proposals:
            raise InputError(
                "it needs env=logged, with the column of another model's choices in env.proposed"
            )
