"""Every call to wandb. It is imported late, as that takes over a second."""

import math
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Literal

from bandit_sweep.errors import InputError
from bandit_sweep.tracking.messages import Destination, Update
from bandit_sweep.tracking.service import Service

DEFAULT_PROJECT = "bandit_sweep"
AT_ONCE = 16  # runs; starting and finishing one is mostly waiting for the server
CONFIRM_SECONDS = 5.0  # by which the server's list of runs may lag
EXIT_CODES = {"finished": 0, "failed": 1, "interrupted": 255}  # the last is wandb's own for Ctrl-C
DELETED = "if it was deleted on the server, only another project can take it"

# The folder has all this already, and gathering it is most of what `wandb.init` costs.
LEAN: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "symlink": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class Sender:
    """An InputError from it means that the server cannot be used at all, and says why."""

    def __init__(self, destination: Destination, mode: str, folder: Path | None, seconds: int) -> None:
        """wandb's files are kept in `folder`, or else thrown away. `seconds` is each step's timeout."""
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline must mean offline
        import wandb

        self._wandb, self._destination, self._folder = wandb, destination, folder
        self._chosen: dict[str, Any] = {} if mode == "auto" else {"mode": mode}
        self.service = Service()
        self._set_up()
        settings = self._session.settings
        self.mode = {"disabled": "disabled", "offline": "offline", "dryrun": "offline"}.get(
            settings.mode, "online"
        )
        self.project = destination.project or settings.project or DEFAULT_PROJECT
        self.entity = destination.entity or settings.entity
        self._seconds = math.ceil(settings.x_graphql_timeout_seconds or seconds)  # WANDB_HTTP_TIMEOUT
        self._open: dict[str, Any] = {}  # the runs that are streaming, by id
        self._unended: dict[str, Update] = {}  # their latest updates
        self._written: set[str] = set()  # the ids of the runs in offline files
        # wandb creates every missing parent of its files, and so would bring back a folder that was renamed.
        # Through a link it cannot.
        self._scratch = tempfile.TemporaryDirectory(prefix="bandit_sweep-", ignore_cleanup_errors=True)
        if folder:
            Path(self._scratch.name, "wandb").symlink_to(folder.absolute() / "wandb")

    def _set_up(self) -> None:
        # wandb reads its settings file from the current directory. Where `resume` or `upload` is typed in
        # one that has none, the sweep's own still holds.
        wandb, places = self._wandb, [".", *self._destination.started_in]
        files = [Path(wandb.Settings(root_dir=place).settings_workspace) for place in places]
        home = next((file.parents[1] for file in files if os.path.isfile(file)), ".")  # noqa: PTH113
        with chdir(home), self.service.starting():
            self._session = wandb.setup(wandb.Settings(silent=True, **self._chosen))
        settings = self._session.settings
        settings.sweep_id = None  # under `wandb agent`, it would force one run id on every run
        settings.x_graphql_retry_wait_max_seconds = 4  # or a busy server gets few tries before a deadline

    @property
    def has_unended_runs(self) -> bool:
        return bool(self._unended)

    def restart(self) -> list[Update]:
        """Replaces a service that has ended. Returns the updates that open its unended runs again."""
        self._tear_down()
        self._open.clear()
        self._set_up()
        return [*self._unended.values()]

    def _tear_down(self) -> None:
        with suppress(Exception, SystemExit):  # wandb raises either if its service was stopped
            self._wandb.teardown(EXIT_CODES["interrupted"])

    def logged_in(self) -> bool:
        """Checks for a login, without a prompt or the network."""
        return self._wandb.login(prompt=False, verify=False)

    def connect(self, seconds: int | None = None) -> None:
        """Checks the login and the server. Without this, `wandb.init` prompts or retries for a minute."""
        with self._asking():
            if not self.logged_in():
                raise InputError("you are not logged in (`wandb login`, or WANDB_API_KEY)")
            api = self._wandb.Api(timeout=seconds or self._seconds)
            self.entity = self.entity or api.default_entity

    def on_server(self, state: str, ids: Sequence[str] = ()) -> set[str]:
        """The ids of the sweep's runs in that state; only those among `ids`, if there are any."""
        filters = {"group": self._destination.group, "state": state} | ({"name": {"$in": ids}} if ids else {})
        with self._asking(), suppress(ValueError):  # the project does not exist yet
            api = self._wandb.Api(timeout=self._seconds)  # a new one, as it caches its answers
            return {run.id for run in api.runs(f"{self.entity}/{self.project}", filters, per_page=500)}
        return set()

    def send(self, updates: Sequence[Update]) -> dict[str, str]:
        """Returns the runs that did not arrive, by name, each with the reason."""
        with self.service.needed(), ThreadPoolExecutor(AT_ONCE) as pool:
            errors = list(pool.map(self._send, updates))
        self._unended = {
            run_id: update
            for run_id, update in (self._unended | {update.id: update for update in updates}).items()
            if run_id in self._open
        }
        refused = {update.run: error for update, error in zip(updates, errors, strict=True) if error}
        # `finish` returns just the same when the server has turned the rows down, so ask the server.
        for state in ("finished", "failed"):
            names = {u.id: u.run for u in updates if u.status == state and u.run not in refused}
            for run_id in self._unconfirmed(state, set(names)):
                refused[names[run_id]] = f"the server does not show it as {state}"
        if refused:
            self.connect()  # raises if the server itself is unusable
        return refused

    def write_offline(self, updates: Sequence[Update]) -> None:
        with self.service.needed(), ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(self._write_offline, [one for one in updates if one.id not in self._written]))

    def save_workspace(self) -> None:
        from bandit_sweep.tracking.workspace import save_workspace

        home = f"{self._session.settings.app_url}/{self.entity}/{self.project}"
        arguments = (home, self._destination.group, self._destination.panels)
        with self._asking(), ThreadPool(1) as pool:  # unlike an executor, it does not wait for a late call
            pool.apply_async(save_workspace, arguments).get(self._seconds)

    def close(self) -> None:
        """Marks the runs that are still open as interrupted, or wandb would mark them as finished."""
        for run in self._open.values():
            run.summary.update({"status": "interrupted", "error": "its job ended without a word"})
        with ThreadPoolExecutor(AT_ONCE) as pool:
            pool.map(self._abandon, [*self._open])
        self._tear_down()
        self._scratch.cleanup()

    def _write_offline(self, update: Update) -> None:
        if update.id in self._open:
            self._abandon(update.id)
        self._unended.pop(update.id, None)
        with self.service.needed():
            self._log(self._start(update, "offline"), update)
        self._written.add(update.id)

    def _send(self, update: Update) -> str | None:
        try:
            with self.service.needed():
                if update.id not in self._open:
                    self._open[update.id] = self._start(update, "online")
                self._log(self._open[update.id], update)
        except Exception as error:
            opened = update.id in self._open
            self._abandon(update.id)
            return _reason(error) if opened else f"it could not be opened ({_reason(error)}); {DELETED}"
        return None

    def _unconfirmed(self, state: str, ids: set[str]) -> set[str]:
        deadline = time.monotonic() + CONFIRM_SECONDS
        while ids and (ids := ids - self.on_server(state, sorted(ids))) and time.monotonic() < deadline:
            time.sleep(CONFIRM_SECONDS / 5)
        return ids

    def _start(self, update: Update, mode: Literal["online", "offline"]) -> Any:
        if self._folder:
            (self._folder / "wandb").mkdir(exist_ok=True)
        run = self._wandb.init(
            **update.identity,
            project=self.project,
            entity=self.entity,
            dir=self._scratch.name,
            mode=mode,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            settings=self._wandb.Settings(
                **LEAN,
                init_timeout=self._seconds,
                finish_timeout=self._seconds,
                finish_timeout_raises=True,
                stop_fn=lambda: None,  # the dashboard's button would interrupt this process, and no run
            ),
        )
        if run.resumed:
            earlier, code = dict(run.summary.items()), update.summary["code"]
            if "round" in earlier and earlier.get("code", code) != code:  # W&B's rows cannot be replaced
                run.summary["other_code_until_round"] = earlier["round"]
            if "error" in earlier:
                del run.summary["error"]
        return run

    def _log(self, run: Any, update: Update) -> None:
        logged = run.step  # after a resume it is 0, and wandb itself drops the steps that the server has
        for row in update.history:
            if row["round"] >= logged:
                run.log(row, step=int(row["round"]), commit=True)
        run.summary.update(update.summary)
        if update.status != "running":
            run.finish(EXIT_CODES[update.status])
            self._open.pop(update.id, None)

    def _abandon(self, run_id: str) -> None:
        """Frees a run's id. After a failed `init`, wandb would otherwise refuse it as still in use."""
        if run := self._open.pop(run_id, None):
            with suppress(Exception):
                run.finish(EXIT_CODES["interrupted"])
        else:
            self._session.assert_service().inform_finish(run_id)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            with self.service.needed():
                yield
        except InputError:
            raise
        except Exception as error:  # wandb's errors have no common class
            url = self._session.settings.base_url
            raise InputError(f"{url} cannot be reached, or refuses you ({_reason(error)})") from error


def _reason(error: BaseException) -> str:
    """The error's root cause, without the advice that wandb wraps it in."""
    timeout = TimeoutError | multiprocessing.TimeoutError
    if isinstance(error, timeout) or isinstance(error.__context__, timeout):
        return "timed out"
    return _reason(error.__cause__) if error.__cause__ else str(error).partition("\n")[0] or repr(error)
