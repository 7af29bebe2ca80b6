"""A pack's checkpoint. One that cannot be written or read costs time, and never a result."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from bandit_sweep.core.messages import warn
from bandit_sweep.engine import Game
from bandit_sweep.policies.keeper import Keeper
from bandit_sweep.results.folder import replacing
from bandit_sweep.results.plan import Pack
from bandit_sweep.sweep.worker.watched_game import WatchedGame


def save(
    path: Path, pack: Pack, game: Game | WatchedGame, seconds: float, keeper: Keeper | None, **more: Any
) -> None:
    content = {"code": pack.code, "seconds": seconds, "policies": keeper.early if keeper else None}
    try:
        with replacing(path) as file:
            torch.save(content | more | {"game": game.state_dict()}, file)
    except Exception as error:  # torch hides a full disk behind an error of its own
        warn(f"the checkpoint {path} could not be written: {error.__context__ or error}")


def load(path: Path, pack: Pack, device: torch.device) -> dict[str, Any] | None:
    """What `save` wrote, or None if the pack has to start from round 0."""
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not check them
            if archive.testzip() is not None:
                raise ValueError("a checksum is wrong")
        saved: dict[str, Any] = torch.load(path, map_location=device, weights_only=True)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        warn(f"the checkpoint {path} is cut off or damaged ({reason}): its runs restart from round 0")
        return None
    if saved["code"] != pack.code:
        warn(
            f"the checkpoint {path} was written by code that has changed since: its runs restart from round 0"
        )
        return None
    return saved
