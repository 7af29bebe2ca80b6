"""`local` and `joblib`: a process a job, on this machine."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import wait

from bandit_sweep.core.messages import warn
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.sweep.launch.base import Launcher, cores, one_line
from bandit_sweep.sweep.options import Options
from bandit_sweep.sweep.worker.job import Job
from bandit_sweep.sweep.worker.signals import Stop

# Hydra's defaults for the keys that are passed on to joblib.
_JOBLIB_DEFAULTS = {
    "verbose": 0,
    "timeout": None,
    "pre_dispatch": "2*n_jobs",
    "batch_size": "auto",
    "temp_folder": None,
    "max_nbytes": None,
    "mmap_mode": "r",
}
# The other keys, with the values that mean a process a job.
_PROCESSES = {"backend": [None, "loky"], "prefer": [None, "processes"]}


class LocalLauncher(Launcher):
    """A process that joblib starts spends seconds on importing torch again, so on Linux the command forks
    its workers instead, unless a key asks for something of joblib's."""

    _forks: Sequence["_Fork"] = ()

    def _check_keys(self) -> None:
        for key, value in self.node.items():
            honoured = key in ("_target_", "n_jobs", *_JOBLIB_DEFAULTS)
            if not honoured and value not in _PROCESSES.get(key, [None]):
                raise InputError(
                    f"hydra.launcher.{key}={value} is not supported, as each job is a process of its own: "
                    "leave it out (threads=N gives a job more threads)"
                )
        if type(wanted := self.node["n_jobs"]) is not int or wanted == 0:
            raise InputError(
                f"hydra.launcher.n_jobs={wanted}: should be a number of jobs, or -1 for every core"
            )
        self._for_joblib = {
            key: int(value) if str(value).isdigit() else value  # Hydra keeps `batch_size=2` as text
            for key, value in self.node.items()
            if value != _JOBLIB_DEFAULTS.get(key, value)
        }

    def slots(self, threads: int) -> int:
        wanted: int = self.node["n_jobs"]
        return wanted if wanted > 0 else max(1, (cores() + 1 + wanted) // threads)

    @contextmanager
    def standing_by(self, most_packs: int, options: Options) -> Iterator[None]:
        """Forking is safe only now: planning may start CUDA, thread pools and the user's own code."""
        jobs = 0 if options.dry_run else min(most_packs, options.max_jobs, self.slots(options.threads))
        if jobs > 1 and sys.platform == "linux" and not self._for_joblib:
            import_module("bandit_sweep.sweep.worker.player")
            self._forks = [_Fork(options.threads) for _ in range(jobs)]
        try:
            yield
        finally:
            self._dismiss(self._forks)

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        job, jobs = Job(folder, plan.name, parent=os.getpid()), len(plan.jobs)
        if jobs == 1 and not self._for_joblib:
            self._dismiss(self._forks)
            return super().wait(folder, plan, stop)
        trouble = self._in_forks(job, jobs) if self._forks else self._in_joblib(job, jobs)
        if trouble and stop.cause is None:  # the runs that it left are reported as interrupted
            warn(f"a job ended early: {trouble}")

    def _in_forks(self, job: Job, jobs: int) -> str | None:
        working = self._forks[:jobs]
        self._dismiss(self._forks[jobs:])
        for index, fork in enumerate(working):
            fork.give(job, index)
        for fork in working:
            fork.process.join()
        codes = [code for fork in working if (code := fork.process.exitcode)]
        if not codes:
            return None
        return f"killed by {signal.Signals(-codes[0]).name}" if codes[0] < 0 else f"exit status {codes[0]}"

    def _in_joblib(self, job: Job, jobs: int) -> str | None:
        from joblib import Parallel, delayed

        try:
            # With one worker, joblib would play in this process and heed no timeout.
            Parallel(max(jobs, 2), "loky", **self._for_joblib)(delayed(job)(index) for index in range(jobs))
        except Exception as error:
            return one_line(error) or type(error).__name__
        return None

    def _dismiss(self, forks: Sequence["_Fork"]) -> None:
        for fork in forks:
            fork.process.kill()
            fork.process.join()


class _Fork:
    """A fork of this process, which waits for one job."""

    def __init__(self, threads: int) -> None:
        self._inbox, self._outbox = multiprocessing.Pipe(duplex=False)
        self.process = multiprocessing.get_context("fork").Process(target=self._work, args=(threads,))
        self.process.start()

    def give(self, job: Job, index: int) -> None:
        self._outbox.send((job, index))

    def _work(self, threads: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # until it plays, the command answers Ctrl-C
        os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # for libraries that a user's agent loads
        command = multiprocessing.parent_process()
        assert command is not None
        if self._inbox in wait([self._inbox, command.sentinel]):
            job, index = self._inbox.recv()
            with suppress(KeyboardInterrupt):
                job(index)
