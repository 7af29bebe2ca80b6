"""The model that names a user's `nn.Module`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torch import nn

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.errors import InputError
from bandit_sweep.models.modules.flat import FlatModule
from bandit_sweep.models.modules.network import ModuleNetwork
from bandit_sweep.models.modules.own_state import refuse_shared_state
from bandit_sweep.models.modules.probe import MOST_TRIED_PARAMETERS, traits_of
from bandit_sweep.models.network import Model, Network

if TYPE_CHECKING:
    from bandit_sweep.models.modules.compiled import Compiled


class ModuleModel(Model):
    def __init__(self, factory: Callable[..., nn.Module], options: Mapping[str, Any]) -> None:
        self.factory, self.options = factory, options
        self._networks: dict[Problem, ModuleNetwork] = {}

    def network(self, problem: Problem) -> ModuleNetwork:
        if problem not in self._networks:
            with _blaming_the_module(problem):
                flat = FlatModule(self.factory, self.options, problem)
                self._networks[problem] = _Unplaced(flat, traits_of(flat))
        return self._networks[problem]

    def check_for_launch(self, problem: Problem) -> None:
        network = self.network(problem)
        if network.size <= MOST_TRIED_PARAMETERS:
            with _blaming_the_module(problem):
                refuse_shared_state(network.flat)

    def warnings(self, problem: Problem) -> list[str]:
        why, name = self.network(problem).traits.why_not_batched, getattr(self.factory, "__name__", "model")
        return [f"{name} plays lane by lane, which is many times slower, as {why}"] if why else []


@contextmanager
def _blaming_the_module(problem: Problem) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A user's module can raise anything.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"model: it fails on contexts of shape {problem.shape}, with {cause}") from error


class _Unplaced(ModuleNetwork):
    """The network that the model keeps. Each pack's is made from it, and they share its programs."""

    _compiled: "Compiled | None" = None

    def on(self, lanes: Lanes) -> Network:
        if lanes.use_float32_kernels:
            from bandit_sweep.models.modules.fused import (  # Numba is slow to load.
                Compiled,
                FusedModuleNetwork,
            )

            self._compiled = self._compiled or Compiled(self.flat, self.traits)
            if self._compiled.is_possible:
                return FusedModuleNetwork(self._compiled, lanes)
        return ModuleNetwork(self.flat, self.traits, lanes)
