"""Plays and judges a made-up log in this process, with the product's own engine and analysis."""

import tempfile
from pathlib import Path

import torch

from bandit_sweep.api.run import compose
from bandit_sweep.config.checks import run_config
from bandit_sweep.config.describe import Describer
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.features.kind import Column
from bandit_sweep.report.analysis.evaluations import SCOREBOARDS
from bandit_sweep.report.analysis.grouping import Contender, StoredProblem, StoredRun, Trial
from bandit_sweep.report.analysis.verdict import judge
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Pack, PlannedRun
from bandit_sweep.results.runs import write_run
from bandit_sweep.sweep.worker.games import game_of
from bandit_sweep.toolkit.frozen import greedy_probabilities


class Judge:
    """Composes its config once, for many logs of one layout."""

    def __init__(self, world, agent="linucb", seeds=1, rounds=None, **settings):
        self._choices = {"agent": agent, "env": "logged", "model": "mlp", "update": "adam"}
        settings = world.settings("") | {"env.evaluation": "offline"} | settings
        self._config, self._seeds = run_config(compose(self._choices, settings) | {"rounds": rounds}), seeds

    def __call__(self, log):
        """The verdict, and the first seed's policy as a function from a frame of features to arms."""
        with tempfile.TemporaryDirectory() as home:
            log.to_parquet(path := Path(home, "log.parquet"))
            config = self._config | {"env": self._config["env"] | {"path": str(path)}}
            describer, folder = Describer(), Folder(Path(home, "out"))
            description, env = describer.describe(self._choices, config), describer.env(config)
            pack = Pack("pack", [PlannedRun(description, seed) for seed in range(self._seeds)], {}, "", "")
            game = game_of(pack, env, torch.device("cpu"))
            game.play()
            folder.mark()
            runs = {}
            for run, outcome in zip(pack.runs, game.outcomes(), strict=True):
                write_run(folder, pack.name, pack.planned_record(run), outcome.columns, description)
                runs[run.seed] = StoredRun(folder, run.name, description, "finished", folder.record(run.name))
            contender = Contender(description.agent, [Trial({}, runs)], [], {}, description.agent)
            verdict = judge(SCOREBOARDS[description.evaluation](StoredProblem([contender])))

        def choose(frame):
            x = env.schema.encoding.transform([Column(name, frame[name].to_numpy()) for name in frame])
            contexts = Contexts(torch.from_numpy(x).expand(self._seeds, -1, -1).contiguous(), False)
            with torch.inference_mode():
                return greedy_probabilities(game.agent, contexts)[0].argmax(1).numpy()

        return verdict, choose
