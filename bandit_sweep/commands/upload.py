"""`upload`: send a folder's runs to Weights & Biases."""

import sys

from bandit_sweep.core.messages import count
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.tracking.upload import upload


def main(path: str, settings: list[str]) -> None:
    folder = Folder.existing(path)
    given = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        if key not in ("wandb.project", "wandb.entity") or not value:
            raise InputError(f"{setting}: upload takes wandb.project=NAME and wandb.entity=NAME")
        given[key.removeprefix("wandb.")] = value
    receipt = upload(folder, given)
    if receipt.arrived or not receipt.problems:
        print(f"Uploaded {count(receipt.arrived, 'run')} to {receipt.project}.", flush=True)
    if receipt.problems:
        sys.exit("\n".join(f"error: {problem}" for problem in receipt.problems))
