"""`upload`: send a folder's runs to Weights & Biases."""

from bandit_sweep import tracking
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan_file import read_plans


def upload(path: str, settings: list[str]) -> None:
    folder = Folder.existing(path)
    plans = read_plans(folder)
    options = plans[-1].options["wandb"] if plans else {}
    for setting in settings:
        key, _, value = setting.partition("=")
        if key not in ("wandb.project", "wandb.entity") or not value:
            raise InputError(f"{setting}: upload takes wandb.project=NAME and wandb.entity=NAME")
        options[key.removeprefix("wandb.")] = value
    print(f"Uploaded {tracking.upload(folder.path, options.get('project'), options.get('entity'))} runs.")
