"""A job's side of W&B: it decides when to send updates, and hands them to the job's relay."""

import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Pack, Plan
from bandit_sweep.tracking import notice
from bandit_sweep.tracking.payload import Payloads, stride_of
from bandit_sweep.tracking.relay import Orders

FIRST_STREAM_SECONDS = 20.0  # a pack that ends sooner is sent once, at its end
STREAM_SECONDS = 15.0  # between updates; wandb sends no more often than this
STREAM_SHARE = 0.005  # the largest share of a job's time that preparing updates may take
STREAMS = 32  # at most, of one pack: each costs wandb a thread, and the server two requests an update
STOPPING_SECONDS = 15.0  # how long a job that was told to stop still waits for its relay

Outcomes = Sequence[tuple[Mapping[str, Any], str | None, Any]]  # each lane's columns so far, and any error


class Mirror:
    """Use as a context manager, around all of a job's packs. No method raises."""

    def __init__(self, folder: Folder, plan: Plan, is_stopping: Callable[[], bool] = lambda: False) -> None:
        self._folder, self._home, self._is_stopping = folder, plan.home(folder), is_stopping
        self._options = plan.options["wandb"]
        mode = self._options["mode"]
        self._on = (os.environ.get("WANDB_MODE") if mode == "auto" else mode) != "disabled"
        self._relay: subprocess.Popen[bytes] | None = None
        self._lanes: list[int] = []  # the current pack's lanes whose end is not yet reported
        self._streamed: list[int] = []  # those that W&B shows as running
        self._due_time, self._due_round = math.inf, 0

    def __enter__(self) -> "Mirror":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """Waits for the relay to send what it has. The relay has a deadline of its own."""
        if self._relay is None:
            return
        with self._guarded():
            self._send(None)
        try:
            while error is None and self._relay.poll() is None and not self._is_stopping():
                time.sleep(0.05)
            with suppress(subprocess.TimeoutExpired):
                self._relay.wait(STOPPING_SECONDS if error is None else 0)
        finally:
            self._relay.kill()
            self._relay.communicate()
        if self._relay.returncode:
            notice.leave(self._home, "W&B was cut off before it had everything")

    def start(self) -> None:
        """Starts the relay, which checks whether W&B can be reached while the job plays."""
        if not self._on or self._relay:
            return
        with self._guarded():
            self._payloads = Payloads(self._folder)
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            environment.pop("WANDB_SERVICE", None)  # a user's agent may have started a wandb service
            self._relay = subprocess.Popen(
                [sys.executable, "-P", "-c", "from bandit_sweep.tracking.relay import main; main()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the job, which then tells the relay
            )
            destination = self._payloads.destination(self._options["project"], self._options["entity"])
            self._send(Orders(self._options["mode"], destination, self._folder.path, self._home))

    def begin(self, pack: Pack, lanes: list[int]) -> None:
        self.start()
        # The first seeds of every variant make a better preview than every seed of the first variants.
        self._pack, self._lanes = pack, sorted(lanes, key=lambda lane: pack.runs[lane].seed)
        self._streamed = []
        self._due_time, self._due_round = time.monotonic() + FIRST_STREAM_SECONDS, 0

    def stream_is_due(self, played: int) -> bool:
        """Whether it is time to call `stream`. This is asked after every round."""
        return self._on and played >= self._due_round and time.monotonic() >= self._due_time

    def stream(self, played: int, outcomes: Callable[[], Outcomes]) -> None:
        """Streams the curves of the pack in play."""
        with self._guarded():
            started, pack, so_far = time.monotonic(), self._pack, outcomes()
            for lane in list(self._lanes):
                if error := so_far[lane][1]:
                    self._send(self._payloads.failed(pack, pack.runs[lane], error))
                    self._lanes.remove(lane)
            self._streamed = self._lanes[:STREAMS]
            for lane in self._streamed:
                self._send(self._payloads.playing(pack, pack.runs[lane], so_far[lane][0]))
            stride, now = stride_of(pack.first), time.monotonic()
            self._due_round = (played // stride + 1) * stride
            self._due_time = now + max(STREAM_SECONDS, (now - started) / STREAM_SHARE)

    def end(self, cause: str | None) -> None:
        """Reports how the pack's runs ended. `cause` says why any are unfinished."""
        with self._guarded():
            for lane in self._lanes if self._on else []:
                run = self._pack.runs[lane]
                if self._folder.is_settled(run.name):
                    self._send(self._payloads.settled(self._pack, run))
                elif lane in self._streamed:
                    self._send(self._payloads.interrupted(self._pack, run, str(cause)))

    def _send(self, message: object) -> None:
        assert self._relay and self._relay.stdin
        self._relay.stdin.write(pickle.dumps(message))  # the relay reads at once, whatever else it is doing
        self._relay.stdin.flush()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._on = False
            notice.leave(self._home, f"W&B was skipped ({error})")


def warn_if_unusable(folder: Folder, plan: Plan) -> None:
    """Warns now if W&B cannot be used from here, for a command that exits before its jobs start."""
    with Mirror(folder, plan) as mirror:
        mirror.start()
    notice.tell(plan.home(folder))
