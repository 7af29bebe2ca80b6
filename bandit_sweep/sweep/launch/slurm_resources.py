"""What a job asks of sbatch, from the settings of `hydra.launcher`."""

import re
from typing import Any

from bandit_sweep.config.keys import Config, patched, unknown_key
from bandit_sweep.errors import InputError

_PRESET_GRES = "gpu:1"  # that of slurm_gpu
_GPU_ITEM = re.compile(r"(gres[:/])?(gpu|mps|shard)\b")  # in the list that --gres or --tres-per-task takes
_LISTS = ("gres", "tres_per_task")


def of_both_kinds(node: Config) -> tuple[Config, Config]:
    """The settings as given, and those of a job that needs no GPU: the same, changed by `cpu_jobs`."""
    given = {key: value for key, value in node.items() if key != "cpu_jobs"}
    given["additional_parameters"] = extra = _underscored(node["additional_parameters"])
    without_gpu = _without_gpu(given) | {"additional_parameters": _without_gpu(extra)}
    for key, value in (node.get("cpu_jobs") or {}).items():
        if key not in given:
            raise unknown_key(f"hydra.launcher.cpu_jobs.{key}", _keys_of_cpu_jobs(given))
        without_gpu["additional_parameters"].pop(key, None)  # it would win over the key
        without_gpu = patched(without_gpu, key, _underscored(value) if isinstance(value, dict) else value)
    return _consistent(given, "hydra.launcher"), _consistent(without_gpu, "hydra.launcher.cpu_jobs")


def asks_for_gpu(settings: Config) -> bool:
    flags = _flags(settings)
    listed = any(_GPU_ITEM.match(item) for key in _LISTS for item in str(flags.get(key)).split(","))
    return listed or any(value for key, value in flags.items() if key.startswith("gpus"))


def _keys_of_cpu_jobs(settings: Config) -> set[str]:
    return {"hydra.launcher.cpu_jobs", *(f"hydra.launcher.cpu_jobs.{key}" for key in settings)}


def _underscored(flags: Config) -> Config:
    """submitit takes `mem-per-cpu` and `mem_per_cpu` alike. sbatch takes a list with commas."""
    return {
        key.replace("-", "_"): ",".join(map(str, value)) if isinstance(value, list) else value
        for key, value in flags.items()
    }


def _flags(settings: Config) -> Config:
    flags = settings | settings["additional_parameters"]
    return {key: value for key, value in flags.items() if value is not None}


def _without_gpu(flags: Config) -> Config:
    rest = {key: None if "gpu" in key or key == "gres_flags" else value for key, value in flags.items()}
    for key in _LISTS:
        if flags.get(key):
            rest[key] = ",".join(i for i in str(flags[key]).split(",") if not _GPU_ITEM.match(i)) or None
    return rest


def _consistent(settings: Config, where: str) -> Config:
    """Where sbatch takes only one of two flags, the one that our presets set gives way to the user's."""
    for key in ("timeout_min", "signal_delay_s", "mem_gb"):  # on `resume`, Hydra has not checked them
        if type(settings[key]) is not int and (key, settings[key]) != ("mem_gb", None):
            raise InputError(f"{where}.{key}={settings[key]}: should be a whole number")
    if settings["signal_delay_s"] >= 60 * settings["timeout_min"]:
        raise InputError(
            f"{where}.signal_delay_s={settings['signal_delay_s']}: should be under the time limit, "
            f"{where}.timeout_min={settings['timeout_min']}, or each job is stopped as it starts"
        )
    flags = _flags(settings)
    changes: dict[str, Any] = {
        "additional_parameters": {k: v for k, v in settings["additional_parameters"].items() if v is not None}
    }
    if flags.keys() & {"mem", "mem_per_cpu", "mem_per_gpu"}:
        changes["mem_gb"] = None
    if "cpus_per_gpu" in flags:
        changes["cpus_per_task"] = None
    if settings["gres"] == _PRESET_GRES and any(key.startswith("gpus") for key in flags):
        changes["gres"] = None
    return settings | changes
