"""Every agent on a stand-in for a GPU. `make gpu-check` plays them on a real one."""

from itertools import product

import numpy as np
import pytest
import torch
from stand_in_gpu import GPU, StandInGpu
from torch.utils._pytree import tree_map_only
from toys import AGENTS, CPU, KINDS, agent_of, assert_same_bits, column, game_of, tensors_in

from bandit_sweep.core.conditions import USUAL
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import new_game
from bandit_sweep.toolkit import bulk

# One of each base, which has the code that is particular to a log.
ON_LOGS = ["linucb", "kernel_ts", "neural_ts", "neural_linear", "tree_ucb", "vw"]
SHORT = {"update.steps": 1, "update.initial_pulls": 1, "model.width": 6}
BACKENDS = {"uniform": "torch", "context_free": "torch", "vw": "python"}
SHORTER = {
    "rofu": {"agent.ascent_steps": 2},
    "neural_linear_lm": {"agent.memory": 4, "agent.matching_steps": 1},
}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x[0].exp().numpy(),
        lambda x: np.asarray(x.T),
        lambda x: x + torch.ones(2),
        lambda x: torch.cat([torch.ones(1, 2), x]),
        lambda x: torch.ones(2)[x.long()],
    ],
)
def test_the_stand_in_refuses_what_cuda_does(mistake):
    with StandInGpu():
        x = torch.ones(2, 2, device=GPU)
        mistake(x.cpu())
        with pytest.raises((TypeError, RuntimeError), match="GPU"):
            mistake(x)


@pytest.mark.parametrize(
    ("agent", "kind"), [*product(AGENTS, ["shared", "per arm with padding"]), *product(ON_LOGS, ["replay"])]
)
def test_a_gpu_plays_and_resumes_as_the_cpus_kernels_do(agent, kind, click_log):
    conditions = USUAL._replace(diagnostics=True, batch=2) if kind == "shared" else USUAL

    def make_game(device):
        settings = SHORT | SHORTER.get(agent, {})
        env = KINDS.get(kind, click_log)
        return game_of(agent, env, settings, rounds=12, device=device, conditions=conditions)

    fused = make_game(CPU)
    fused.play()
    assert fused.agent.backend == BACKENDS.get(agent, "kernel")
    with StandInGpu():
        first, game = make_game(GPU), make_game(GPU)
        first.play(lambda: first.round == 11)  # A checkpoint is loaded with all its tensors on the device.
        game.load_state_dict(
            tree_map_only(torch.Tensor, lambda one: one.to(GPU, copy=True), first.state_dict())
        )
        game.play()
        assert game.record["arm"][-1].is_cuda
        np.testing.assert_array_equal(column(game), column(fused))
        assert all(tensor.is_cpu for tensor in tensors_in(game.agent.export(0)).values())


@pytest.mark.parametrize("agent", ON_LOGS)
def test_a_gpu_fits_and_judges_a_log_as_the_cpu_does(agent, offline_log, monkeypatch):
    monkeypatch.setattr(bulk, "STEPS", (2, 2))
    monkeypatch.setattr(bulk, "_STEPS_A_CALL", 2)

    def make_game(device):
        player = agent_of(agent, SHORT | SHORTER.get(agent, {}))
        return new_game(player, offline_log, Lanes((0,), device, kernels=False), None)

    plain, first_fold = make_game(CPU), len(offline_log.log) // 3
    plain.play(lambda: plain.round >= first_fold)
    with StandInGpu():
        game = make_game(GPU)
        game.play(lambda: game.round >= first_fold)
    assert (plain.state_dict()["arms"] >= 0).any()
    assert_same_bits(game, plain)
