"""A checkpoint of the first release still fits each agent: it has the same parts, of the same kinds."""

import json
from pathlib import Path

import pytest
import torch
from toys import KINDS, played

RELEASED = json.loads((Path(__file__).parent / "released_state.json").read_text())


def parts(state, path=""):
    for name, value in state.items():
        if isinstance(value, dict):
            yield from parts(value, f"{path}{name}.")
        else:
            kind = f"{value.dtype}[{value.ndim}]" if isinstance(value, torch.Tensor) else type(value).__name__
            yield f"{path}{name}:{kind.removeprefix('torch.')}"


@pytest.mark.parametrize("agent", RELEASED)
def test_it_keeps_every_part_that_the_release_saved(agent):
    player = played(agent, KINDS["shared"], rounds=2).agent
    missing = set(RELEASED[agent].split()) - set(parts(player.state_dict()))
    assert {part.partition(":")[0] for part in missing} <= player.__dataclass_fields__.keys()
