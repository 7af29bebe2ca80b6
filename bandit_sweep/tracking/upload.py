"""Sends a folder's finished and failed runs that the server lacks."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from bandit_sweep.core.progress import progress_bar
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.tracking.payload import Payloads
from bandit_sweep.tracking.sender import AT_ONCE, Sender

STEP_SECONDS = 30  # for any one answer of the server


@dataclass
class Receipt:
    project: str  # as ENTITY/PROJECT
    arrived: int = 0
    problems: list[str] = field(default_factory=list)  # a line for each thing that did not arrive


def upload(folder: Folder, given: dict[str, str]) -> Receipt:
    """`given` may name a project and an entity, in place of those of the folder's last command."""
    payloads = Payloads(folder)
    chosen = (payloads.plans[-1].options["wandb"] if payloads.plans else {}) | given
    destination = payloads.destination(chosen.get("project"), chosen.get("entity"))
    sender = Sender(destination, "online", None, STEP_SECONDS)  # the folder may be read-only
    with closing(sender), progress_bar() as show:
        try:
            sender.connect()
            return _send_missing(folder, payloads, sender, show)
        except InputError as reason:
            raise InputError(f"nothing was uploaded to W&B: {reason}") from None


def _send_missing(
    folder: Folder, payloads: Payloads, sender: Sender, show: Callable[[float, str], None]
) -> Receipt:
    states = dict.fromkeys(folder.failed(), "failed") | dict.fromkeys(folder.finished(), "finished")
    there = {state: sender.on_server(state) for state in set(states.values())}
    missing = [
        (pack, run)
        for pack in payloads.packs
        for run in pack.runs
        if run.name in states and payloads.id_of(run) not in there[states[run.name]]
    ]
    receipt = Receipt(f"{sender.entity}/{sender.project}")
    for first in range(0, len(missing), AT_ONCE):
        show(first / len(missing), f"{first:,} of {len(missing):,} runs")
        updates = []
        for pack, run in missing[first : first + AT_ONCE]:
            try:
                updates.append(payloads.settled(pack, run))
            except (InputError, OSError, ValueError) as error:  # pyarrow's errors are among these
                receipt.problems.append(f"{run.name} cannot be read: {error}")
        try:
            refused = sender.send(updates)
        except InputError as outage:
            receipt.problems.append(f"the upload stopped, as {outage}; repeat it to send the rest")
            return receipt
        receipt.arrived += len(updates) - len(refused)
        receipt.problems += [f"{run} did not arrive: {reason}" for run, reason in refused.items()]
    if receipt.arrived or any(there.values()):
        try:
            sender.save_workspace()
        except InputError as reason:
            receipt.problems.append(f"the workspace was not saved: {reason}")
    return receipt
