"""The process `wandb-core`, which wandb starts and which does all its sending and writing.

It heeds SIGTERM even if its parent ignores or blocks that: it marks its open runs as failed, and exits.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from bandit_sweep.errors import InputError

_EXIT_SECONDS = 10


class ServiceEndedError(InputError):
    """The fault is not the server's, and a new service can carry on."""


class Service:
    def __init__(self) -> None:
        self._processes: list[psutil.Process] = []  # empty if wandb is disabled, or uses another's service
        self._killed = False

    @contextmanager
    def starting(self) -> Iterator[None]:
        """wandb starts it in here."""
        psutil.wait_procs(self._processes, timeout=1)  # one that ended stays a zombie until then
        before = set(psutil.Process().children())
        yield
        self._processes = [child for child in psutil.Process().children() if child not in before]
        self._killed = False

    def kill(self) -> None:
        for process in self._processes:
            self._killed = True
            with suppress(psutil.NoSuchProcess):
                process.kill()

    @property
    def has_ended(self) -> bool:
        try:
            return self._killed or any(one.status() == psutil.STATUS_ZOMBIE for one in self._processes)
        except psutil.NoSuchProcess:
            return True

    @contextmanager
    def needed(self) -> Iterator[None]:
        """Once it has ended, some of wandb's calls raise, and others return as if all were well."""
        try:
            yield
        except Exception as error:
            if _is_a_hang_up(error):  # It closes its socket a moment before it exits.
                psutil.wait_procs(self._processes, timeout=_EXIT_SECONDS)
            raise
        finally:
            if self.has_ended:
                raise ServiceEndedError("the process wandb-core was stopped")


def _is_a_hang_up(error: BaseException | None) -> bool:
    from wandb.sdk.mailbox import HandleAbandonedError, MailboxClosedError

    kinds = (BrokenPipeError, ConnectionResetError, HandleAbandonedError, MailboxClosedError)
    return error is not None and (
        isinstance(error, kinds) or _is_a_hang_up(error.__cause__ or error.__context__)
    )
