"""Runs the real command in a process forked from a server that has already imported the large libraries."""

import atexit
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock


class Command:
    def __init__(self, scratch):
        self._scratch = scratch
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["preloaded"])
        # The server does not inherit sys.path, and its children must not inherit a BLAS's threads.
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)]))
        with mock.patch.dict(os.environ, PYTHONPATH=path, OPENBLAS_NUM_THREADS="1"):
            forkserver.ensure_running()

    def __call__(self, *arguments, cwd=None, env=None, timeout=300):
        return self.start(*arguments, cwd=cwd, env=env).wait(timeout)

    def start(self, *arguments, cwd=None, env=None):
        home = Path(tempfile.mkdtemp(dir=self._scratch))
        for name in ("stdout", "stderr"):  # a test may read them before the command has begun
            (home / name).touch()
        merged = os.environ | (env or {})
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        if cwd is None:
            (cwd := home / "cwd").mkdir()
        process = self._context.Process(
            target=_run, args=([str(argument) for argument in arguments], str(cwd), environment, home)
        )
        process.start()
        return Running(process, home)


class Running:
    """It leads a process group of its own, as a command typed in a shell does."""

    def __init__(self, process, home):
        self._process = process
        self._home = home
        self.pid = process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    @property
    def stdout(self):
        return (self._home / "stdout").read_text()

    @property
    def stderr(self):
        return (self._home / "stderr").read_text()

    def wait(self, timeout=300):
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise TimeoutError(f"the command did not end:\n{self.stdout}\n{self.stderr}")
        return self

    def wait_until(self, condition, timeout=120):
        started = time.monotonic()
        while True:
            waited = time.monotonic() - started
            too_late = self.returncode is not None or waited > timeout  # asked first: it may end now
            if condition():
                return self
            if too_late:
                self.kill()
                raise AssertionError(f"the command never got there:\n{self.stdout}\n{self.stderr}")
            time.sleep(min(0.01 + waited / 50, 0.3))  # some conditions read a whole folder

    def send_signal(self, number):
        os.kill(self.pid, number)
        return self

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()


def _run(arguments, cwd, environment, home):
    os.setpgid(0, 0)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(home / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = [cwd, *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv[1:] = arguments
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        runpy.run_module("bandit_sweep", run_name="__main__")
    finally:  # a forked process skips what the interpreter does on leaving
        if loky := sys.modules.get("joblib.externals.loky.process_executor"):
            loky._python_exit()
        atexit._run_exitfuncs()
