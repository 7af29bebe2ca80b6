"""Plays and judges a made-up log in this process."""

import warnings

import bandit_sweep


class Judge:
    """For many logs of one layout."""

    def __init__(self, world, agent="linucb", seeds=1, rounds=None, **settings):
        self._agent, self._options = agent, {"seed": range(seeds), "rounds": rounds, "device": "cpu"}
        self._settings = world.settings("") | settings

    def __call__(self, log):
        """The verdict, and the first seed's policy as a function from a frame of features to arms."""
        with warnings.catch_warnings(action="ignore"):
            played = bandit_sweep.run(
                self._agent, "logged", settings=self._settings | {"env.path": log}, **self._options
            )

        def choose(frame):
            return played.policy(played.summary["run"][0]).select(frame, seed=0)["arm"].astype(int).to_numpy()

        return played._verdicts[0], choose
