"""Sends one folder's runs, online or into offline files."""

import logging
import os
import socket
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Literal

from bandit_sweep import results
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import latest_packs
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.tracking.payload import group_of, id_of, panel_of, payload, variants

log = logging.getLogger(__name__)

DEFAULT_PROJECT = "bandit_sweep"
PROBE_SECONDS = 3
MIRROR_SECONDS = 15.0  # the longest that a sweep waits for one step
UPLOAD_SECONDS = 120.0
AT_ONCE = 16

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
    def __init__(self, path: Path, project: str | None, entity: str | None) -> None:
        self.sweep = results.load(path)
        self.folder = Folder(self.sweep.folder)
        self.packs = latest_packs(read_plans(self.folder))
        self.descriptions = {run.name: run.description for pack in self.packs for run in pack.runs}
        self.variants = variants(self.packs)
        self.home = self.folder.path / "wandb"

        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline must mean offline
        import wandb

        self.wandb = wandb
        self.settings = wandb.setup(wandb.Settings(silent=True)).settings
        self.settings.sweep_id = None  # under `wandb agent`, it would force one run id on every run
        self.project = project or self.settings.project or DEFAULT_PROJECT
        self.entity = entity or self.settings.entity

    def mirror(self, runs: Sequence[str], mode: str) -> None:
        waiting = [run for run in runs if self.folder.rounds_file(run).is_file()]
        if waiting and mode != "offline" and self._may_go_online(insist=mode == "online"):
            try:
                self._connect()
                entity = self._send_online(waiting, self.folder.path, MIRROR_SECONDS)
                self._save_workspace(entity, MIRROR_SECONDS)
            except Exception as error:
                self._stay_offline(f"W&B failed ({error})")
        for run in waiting:
            self._logged(run, "offline", self.folder.path, MIRROR_SECONDS).finish()

    def upload(self) -> int:
        url = self.settings.base_url
        if not self._logged_in():
            raise InputError(f"not logged in to W&B at {url}: run `wandb login`, or set WANDB_API_KEY")
        entity, there = self._on_server()
        finished = self.folder.finished()
        missing = [run for run in self.variants if run in finished and id_of(self.sweep, run) not in there]
        with tempfile.TemporaryDirectory(
            ignore_cleanup_errors=True
        ) as scratch:  # the folder may be read-only
            self._send_online(missing.copy(), Path(scratch), UPLOAD_SECONDS)
        if finished:
            self._save_workspace(entity, UPLOAD_SECONDS)
        return len(missing)

    @property
    def _offline_note(self) -> Path:
        """Left by the first job on this machine that gave up, so that later ones lose no time."""
        return self.home / f"offline-on-{socket.gethostname()}.txt"

    def _may_go_online(self, insist: bool) -> bool:
        if self._offline_note.exists():
            return False
        if not (logged_in := self._logged_in()) and insist:
            self._stay_offline("wandb.mode=online, but you are not logged in to W&B")
        return logged_in

    def _logged_in(self) -> bool:
        """Touches no network."""
        self.settings.mode = "online"  # in any other mode, wandb does not look
        return self.wandb.login(prompt=False, verify=False)

    def _connect(self) -> Any:
        """`wandb.init` would retry for over a minute."""
        try:
            return self.wandb.Api(timeout=PROBE_SECONDS)
        except self.wandb.Error as error:
            raise InputError(f"W&B cannot be reached, or refuses your login: {error}") from error

    def _stay_offline(self, reason: str) -> None:
        log.warning("%s. This machine logs offline; later, run: upload %s", reason, self.folder.path)
        self.home.mkdir(exist_ok=True)
        self._offline_note.write_text(f"{reason}\nDelete this file to try again.\n")

    def _send_online(self, waiting: list[str], root: Path, seconds: float) -> str:
        """Takes runs off `waiting` as they arrive. Returns the entity that they went to."""
        entity = ""
        while waiting:
            # Finishing is mostly waiting for the server, so it overlaps the next runs.
            with ThreadPoolExecutor(AT_ONCE) as pool:
                arrivals = []
                for name in waiting[:AT_ONCE]:
                    run = self._logged(name, "online", root, seconds)
                    entity = run.entity
                    arrivals.append(pool.submit(run.finish))
            for arrival in arrivals:
                arrival.result()
                del waiting[0]
        return entity

    def _logged(self, name: str, mode: Literal["online", "offline"], root: Path, seconds: float) -> Any:
        """A W&B run that lacks only its `finish()`."""
        content = payload(self.sweep, name, self.descriptions[name], self.variants[name])
        run = self.wandb.init(
            **content.identity,
            project=self.project,
            entity=self.entity,
            dir=root,
            mode=mode,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            settings=self.wandb.Settings(
                **LEAN, init_timeout=seconds, finish_timeout=seconds, finish_timeout_raises=True
            ),
        )
        try:
            arrived = run.step  # an attempt that was cut short is carried on
            for row in content.history:
                if row["round"] >= arrived:
                    run.log(row, step=int(row["round"]), commit=True)
            run.summary.update(content.summary)
        except BaseException:
            run.finish(exit_code=1)  # or it would pass for whole, and never be sent again
            raise
        return run

    def _on_server(self) -> tuple[str, set[str]]:
        """The entity, and the ids of this sweep's runs that arrived whole."""
        self._connect()
        api = self.wandb.Api()
        entity = self.entity or str(api.default_entity)
        filters = {"group": group_of(self.sweep), "state": "finished"}
        with suppress(ValueError):  # the project does not exist yet
            return entity, {run.id for run in api.runs(f"{entity}/{self.project}", filters, per_page=500)}
        return entity, set()

    def _save_workspace(self, entity: str, seconds: float) -> None:
        from bandit_sweep.tracking.workspace import save_workspace

        metrics = tuple(dict.fromkeys(panel_of(pack.first) for pack in self.packs))
        home = f"{self.settings.app_url}/{entity}/{self.project}"
        with ThreadPool(1) as pool:  # unlike an executor, it leaves a late call behind
            pool.apply_async(save_workspace, (home, group_of(self.sweep), metrics)).get(seconds)
