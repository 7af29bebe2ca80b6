"""Agents whose learner is another library's, which computes on the CPU whatever the lanes' device."""

from bandit_sweep.agents.shared.base import LaneAgent
from bandit_sweep.core.contexts import Problem


class HostAgent(LaneAgent):
    def lane_work(self, problem: Problem) -> float:
        """Too little for `device=auto` to choose a GPU, which would be waited for in every round."""
        return 3e5
