"""One command's work on an output folder: write the plan, launch it, watch it, and say how it ended."""

import dataclasses
import os
import shutil
from collections import defaultdict
from contextlib import chdir, suppress
from pathlib import Path

from bandit_sweep.commands.progress import SweepProgress, showing_progress
from bandit_sweep.commands.report import show_report
from bandit_sweep.commands.status import folder_command, refresh_summary, show_status
from bandit_sweep.commands.time_estimate import show_time
from bandit_sweep.config.describe import Describer
from bandit_sweep.core.messages import count, gigabytes, warn
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.pack_locks import PackLock, started_packs
from bandit_sweep.results.plan import Pack, Plan
from bandit_sweep.results.plan_file import next_plan_name, write_plan
from bandit_sweep.sweep.launch.base import Launcher
from bandit_sweep.sweep.options import Options
from bandit_sweep.sweep.plan.output_folder import fresh_name, taken
from bandit_sweep.sweep.plan.packing import Jobs, Packer
from bandit_sweep.sweep.plan.remaining import FolderState, Remaining
from bandit_sweep.sweep.timing.estimate import Estimate
from bandit_sweep.sweep.worker.signals import Stop, catching
from bandit_sweep.tracking import notice
from bandit_sweep.tracking.mirror import warn_if_unusable


class Session:
    def __init__(self, options: Options, launcher: Launcher, module_dirs: list[str]) -> None:
        if options.detach and not launcher.detachable:
            raise InputError("detach=true needs a SLURM launcher, such as hydra/launcher=slurm_cpu")
        self._options = options
        self._launcher = launcher
        self._module_dirs = module_dirs
        self._packer = Packer(launcher, options.device, options.max_lanes, options.pack_gb)

    def run(
        self,
        folder: Folder,
        new: bool = False,
        planned: list[Pack] | None = None,
        envs: Describer | None = None,
    ) -> int:
        """Play the missing runs of `planned`, or else of the folder's own plans. Returns the exit status.

        `envs` holds the environments that planning has loaded.
        """
        wanted = None if planned is None else {run.name for pack in planned for run in pack.runs}
        if self._options.dry_run:
            folder = fresh_name(folder) if new else folder
            remaining = self._remaining(folder, planned)
            jobs = self._jobs_for(remaining)
            print(_outline(remaining, jobs, wanted), *_details(remaining, jobs), sep="\n", flush=True)
            if remaining.to_play:
                self._show_time(folder, remaining.to_play, jobs, envs or Describer())
            return 0
        with taken(folder, new) as folder:
            remaining = self._remaining(folder, planned)
            plan = self._submit(folder, remaining, wanted)
        refresh_summary(folder)
        if self._options.detach:
            if plan.jobs:
                warn_if_unusable(folder, plan)
            print(f"To follow it: {folder_command('status', folder)}")
            return 0
        stop = self._wait(folder, plan, remaining) if plan.jobs else Stop()
        return self._conclude(folder, stop, wanted)

    def _show_time(self, folder: Folder, packs: list[Pack], jobs: Jobs, envs: Describer) -> None:
        with chdir(next(filter(os.path.isdir, self._module_dirs[:1]), ".")):  # as a job does
            estimate = Estimate(packs, envs.env, folder, self._options)
        show_time(estimate, packs, jobs, self._launcher, self._options.threads)

    def _remaining(self, folder: Folder, planned: list[Pack] | None) -> Remaining:
        state = FolderState(folder)
        if planned is None:
            return state.remaining(state.unfinished_packs(), self._options, wait_for_others=False)
        packs = state.packs_for(planned, self._packer)
        return state.remaining(packs, self._options, wait_for_others=not self._launcher.remote)

    def _jobs_for(self, remaining: Remaining) -> Jobs:
        for pack in remaining.to_play:
            self._packer.check(pack)
        slots = self._launcher.slots(self._options.threads)
        return self._packer.deal(remaining.to_play, min(slots, self._options.max_jobs))

    def _submit(self, folder: Folder, remaining: Remaining, wanted: set[str] | None) -> Plan:
        data_dir = os.environ.get("BANDIT_SWEEP_DATA")
        jobs = self._jobs_for(remaining)
        plan = Plan(
            name=next_plan_name(folder),
            packs=remaining.packs,
            jobs=jobs.all,
            options=dataclasses.asdict(self._options),
            launcher=self._launcher.node,
            module_dirs=self._module_dirs,
            data_dir=str(Path(data_dir).expanduser().absolute()) if data_dir else None,
        )
        if plan.packs:
            write_plan(folder, plan)
        for run in remaining.to_retry:
            folder.failure_file(run).unlink()
        if self._options.wants_policies:
            _warn_of_missing_policies(folder, remaining)
        print(_outline(remaining, jobs, wanted), f"Output: {folder.path}", sep="\n", flush=True)
        try:
            if plan.jobs:
                self._launcher.submit(folder, plan, len(jobs.with_gpu))
        except InputError:
            shutil.rmtree(plan.home(folder))
            raise
        return plan

    def _wait(self, folder: Folder, plan: Plan, remaining: Remaining) -> Stop:
        def each_tick() -> None:
            notice.tell(plan.home(folder))
            if stop.signal and not self._launcher.detachable:
                with suppress(OSError):
                    plan.stop_file(folder).touch()

        progress = SweepProgress(folder, remaining.to_play)
        with catching() as stop, showing_progress(progress, each_tick, self._launcher.remote):
            self._launcher.wait(folder, plan, stop)
        notice.tell(plan.home(folder))
        return stop

    def _conclude(self, folder: Folder, stop: Stop, wanted: set[str] | None) -> int:
        folder.check_in_place()
        runs = show_status(folder)
        unsettled = {run.pack.name for run in runs if run.status not in ("finished", "failed")}
        for pack in started_packs(folder) & {run.pack.name for run in runs} - unsettled:
            PackLock(folder, pack).clear()  # its job was killed between its last run and tidying up
        if stop.signal:
            return 128 + stop.signal
        if self._options.report and any(run.status == "finished" for run in runs):
            try:
                show_report([folder])
            except Exception as error:  # the runs are safe, and `report DIR` shows the traceback
                warn(f"the report could not be made ({error!r}); `report {folder.path}` tries again")
        return int(any(run.status != "finished" for run in runs if wanted is None or run.name in wanted))


def _warn_of_missing_policies(folder: Folder, remaining: Remaining) -> None:
    from bandit_sweep.policies.keeper import why_no_policy  # imported late, as it loads torch

    missing, finished = 0, folder.finished()
    for pack in remaining.packs:
        if reason := why_no_policy(pack.first):
            warn(reason)
        else:
            missing += sum(r.name in finished and not folder.policy_file(r.name).exists() for r in pack.runs)
    if missing:
        warn(f"no policy was kept for {count(missing, 'run')} that had finished: use a new folder for those")


def _outline(remaining: Remaining, jobs: Jobs, wanted: set[str] | None) -> str:
    packs = count(len(remaining.to_play), "pack")
    line = f"Plan: {count(remaining.missing, 'run')} in {packs}, {count(len(jobs.all), 'job')}"
    if jobs.with_gpu:
        line += f" ({len(jobs.with_gpu):,} with a GPU)"
    if settled := len(remaining.settled if wanted is None else remaining.settled & wanted):
        line += f"; {settled:,} played before"
    if remaining.elsewhere:
        line += f"; {remaining.elsewhere:,} left to jobs that are running or queued"
    return line + "."


def _details(remaining: Remaining, jobs: Jobs) -> list[str]:
    on_gpu = {pack for job in jobs.with_gpu for pack in job}
    alike = defaultdict(list)
    for pack in remaining.to_play:
        alike[f"{pack.first.agent} on {pack.first.env}"].append(pack)
    lines = [
        f"  {name}: {count(sum(len(p.runs) for p in packs), 'run')}, "
        f"{count(len({r.description.name for p in packs for r in p.runs}), 'variant')}, "
        f"{count(len(packs), 'pack')}, "
        f"{max(p.first.horizon for p in packs):,} rounds, {gigabytes(max(p.bytes for p in packs))}"
        f"{', with a GPU' if any(p.name in on_gpu for p in packs) else ''}"
        for name, packs in alike.items()
    ]
    largest = max((pack.bytes for pack in remaining.to_play), default=0)
    return [*lines, f"Memory: about {gigabytes(largest)} for the largest pack"]
