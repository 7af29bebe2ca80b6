"""A job's relay: the process that takes its updates to W&B, or else into offline files."""

import math
import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bandit_sweep.errors import InputError
from bandit_sweep.tracking import notice
from bandit_sweep.tracking.messages import Destination, Update
from bandit_sweep.tracking.sender import AT_ONCE, Sender
from bandit_sweep.tracking.service import ServiceEndedError

PROBE_SECONDS = 5  # for the server's first answer
STEP_SECONDS = 15  # for any later one
OFFLINE_SECONDS = 60.0  # after a failure, until the server is tried again
STUCK_SECONDS = 300.0  # after the job's end, a relay that delivers nothing for so long gives up
RESTARTS = 3  # of wandb-core, for one delivery


@dataclass(frozen=True)
class Orders:
    mode: str  # `wandb.mode`
    destination: Destination
    folder: Path
    plan_home: Path


class Relay:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._sender = Sender(orders.destination, orders.mode, orders.folder, STEP_SECONDS)
        self._connected = False
        self._next_try = 0.0 if self._sender.mode == "online" else math.inf
        if self._sender.mode == "offline" and orders.mode == "auto":
            notice.leave(orders.plan_home, "W&B stays offline, as `wandb offline` or WANDB_MODE says")
        with suppress(ServiceEndedError):
            self._online()

    def deliver(self, updates: list[Update]) -> None:
        """If wandb-core has ended, or ends meanwhile, a new one resumes its runs and sends these again."""
        for _ in range(RESTARTS):
            if self._sender.service.has_ended:
                updates = _merged(self._sender.restart(), updates)
            with suppress(ServiceEndedError):
                return self._deliver(updates)
        raise ServiceEndedError("the process wandb-core ends again and again")

    def interrupt(self) -> None:
        """wandb-core has been told to stop too. It must not mark runs as failed once they are resumed."""
        self._sender.service.kill()

    def _deliver(self, updates: list[Update]) -> None:
        """A run that has ended goes into offline files, unless the server confirms that it has it."""
        if self._online():
            try:
                refused = self._sender.send(updates)
            except InputError as outage:
                self._go_offline(outage)
            else:
                for run, reason in refused.items():
                    notice.leave(self._orders.plan_home, f"W&B did not take {run} ({reason})")
                if len(refused) < len(updates):
                    self._save_workspace()
                elif len(refused) > 1:  # later updates would only wait to be refused too
                    self._go_offline("it takes no runs")
                updates = [update for update in updates if update.run in refused]
        if self._sender.mode != "disabled":
            self._sender.write_offline([u for u in updates if u.status in ("finished", "failed")])

    def close(self) -> None:
        if self._sender.service.has_ended and self._sender.has_unended_runs:
            self.deliver([])
        self._sender.close()

    def _online(self) -> bool:
        if not self._connected and time.monotonic() >= self._next_try:
            try:
                self._sender.connect(PROBE_SECONDS)
                self._connected = True
            except InputError as reason:
                self._go_offline(reason)
        return self._connected

    def _go_offline(self, reason: object) -> None:
        if isinstance(reason, ServiceEndedError):
            raise reason
        self._connected, self._next_try = False, time.monotonic() + OFFLINE_SECONDS
        notice.leave(self._orders.plan_home, f"W&B stays offline for now: {reason}")

    def _save_workspace(self) -> None:
        """Only a plan's first job to get here tries. Failing that, `upload` saves it."""
        with suppress(OSError, InputError):
            (self._orders.plan_home / "wandb-workspace").touch(exist_ok=False)
            self._sender.save_workspace()


def main() -> None:
    """Reads pickles from its job: `Orders`, any number of `Update`s, and None."""
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):  # SLURM signals all of a job's processes
        signal.signal(number, signal.SIG_IGN)
    pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")  # Python cannot exit while a thread reads sys.stdin
    orders: Orders = pickle.load(pipe)
    inbox: queue.SimpleQueue[Update | None] = queue.SimpleQueue()
    delivered = threading.Event()

    def read() -> None:
        with suppress(EOFError, pickle.UnpicklingError):  # the job was killed
            while update := pickle.load(pipe):
                inbox.put(update)
        inbox.put(None)
        while delivered.wait(STUCK_SECONDS):
            delivered.clear()
        os._exit(1)

    threading.Thread(target=read, daemon=True).start()
    try:
        with closing(Relay(orders)) as relay:
            signal.signal(signal.SIGTERM, lambda *_: relay.interrupt())
            while updates := _next_batch(inbox):
                relay.deliver(updates)
                delivered.set()
    except Exception as error:
        notice.leave(orders.plan_home, f"W&B was skipped ({error})")
        os._exit(1)  # wandb's own exit would mark open runs as finished


def _merged(earlier: list[Update], later: list[Update]) -> list[Update]:
    """The latest update of each run. One that says only how a run ended gets its earlier rows."""
    updates = {update.run: update for update in earlier}
    for update in later:
        updates[update.run] = replace(
            update, history=update.history or updates.get(update.run, update).history
        )
    return [*updates.values()]


def _next_batch(inbox: queue.SimpleQueue[Update | None]) -> list[Update]:
    """The latest update of each of the next few runs. Empty once the job has ended."""
    batch: dict[str, Update] = {}
    with suppress(queue.Empty):
        while len(batch) < AT_ONCE:
            if (update := inbox.get(timeout=0.1 if batch else None)) is None:
                inbox.put(None)
                break
            batch[update.run] = update
    return [*batch.values()]
