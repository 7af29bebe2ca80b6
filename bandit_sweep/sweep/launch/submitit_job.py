"""A job as submitit calls it: at the time limit, or when preempted, it asks to be run again."""

import signal
import sys
from typing import Any

import submitit

from bandit_sweep.sweep.launch.slurm_queue import requeue_if_preempted, stay_on_own_cluster
from bandit_sweep.sweep.worker.job import Job
from bandit_sweep.sweep.worker.signals import catching


class SubmititJob(Job):
    def __call__(self, index: int) -> None:
        stay_on_own_cluster()
        time_limit = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        with catching(time_limit) as stop:
            self.play(index, stop)
        if stop.signal == time_limit:
            signal.raise_signal(time_limit)  # submitit's own handler is back, and requeues the job
        elif stop.signal:
            if (environment := submitit.JobEnvironment()).cluster == "slurm":
                requeue_if_preempted(environment.job_id)
            sys.exit(128 + stop.signal)

    def checkpoint(self, index: int) -> Any:
        """What submitit requeues: the same job, as all its state is in the folder."""
        return submitit.helpers.DelayedSubmission(self, index)
