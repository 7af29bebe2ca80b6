"""Compiles an agent's loss, with its derivatives, for the CPU's kernel.

The loss is recorded once, on a stand-in for the agent that has one lane. The tensors that it reads, and the
random numbers that it draws, become the program's arguments. The plain numbers that it reads become
constants, as do its `Surroundings`, so if one of those ever changes, autograd takes over for the rest of the
run. It does so from the start for a loss that reads anything else, changes the agent, or looks at its
tensors' values in Python. The program is also compared with autograd now and then.
"""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bandit_sweep.core.global_generators import host_generators
from bandit_sweep.core.lane_value import LaneValue
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.kernels.instructions import NotCompilableError
from bandit_sweep.models.modules.probe import agree
from bandit_sweep.models.network import Batch
from bandit_sweep.models.own_loss.network import OwnLossNetwork, Slopes, rewinder
from bandit_sweep.models.own_loss.rows import Rows
from bandit_sweep.models.own_loss.stand_in import Lookup, WithoutValues, stand_in_for
from bandit_sweep.models.programs.program import Program, as_argument
from bandit_sweep.models.programs.surroundings import Surroundings

_BY_AUTOGRAD = "by autograd"
_STEPS_A_CHECK = 256  # Before that, each step whose number is a power of two is checked.


class Step(NamedTuple):
    """What the loss is given in one training step."""

    params: Tensor
    batch: Batch
    outputs: Tensor
    hidden: Tensor


Source = Callable[[Step], Tensor]  # of one argument, for all lanes


class CompiledLoss(Stateful):
    learns = False
    rebuilt = ("_agent", "_network", "_losses", "_program", "_sources", "_read", "_used", "_surroundings")

    def __init__(self, agent: Any, network: OwnLossNetwork, losses: Callable[[Any, Rows], Tensor]) -> None:
        """`losses(agent, rows)` is each row's loss."""
        self._agent, self._network, self._losses = agent, network, losses
        self._program: Program | None = None
        # What the program is good for. A checkpoint keeps it, so that a resumed run has the same bits.
        self.assumed = ""
        self.steps = 0

    def __call__(self, params: Tensor, batch: Batch, outputs: Tensor, hidden: Tensor) -> Slopes | None:
        """The derivatives of each lane's mean loss, or None if they are left to autograd."""
        step = Step(params, batch, outputs, hidden)
        if len(params) != len(self._agent.lanes):  # A lane has several models.
            return None
        if self.assumed != _BY_AUTOGRAD and self._program is None:
            self._compile(step)
        if self.assumed == _BY_AUTOGRAD:
            return None
        self.steps += 1
        is_due = self.steps.bit_count() == 1 or self.steps % _STEPS_A_CHECK == 0
        is_outdated = self.assumed != self._assumptions(step) or self._surroundings.have_changed()
        if is_outdated or (is_due and not self._agrees_with_autograd(step)):
            self.assumed = _BY_AUTOGRAD
            return None
        return self._run(step)

    def _assumptions(self, step: Step) -> str:
        read = [_form_of(getattr(self._agent, name)) for name in self._read]
        return repr(
            (read, [getattr(part, "shape", part is None) for part in step.batch[2:]], step.batch.logistic)
        )

    def _run(self, step: Step) -> Slopes:
        assert self._program
        arguments = [as_argument(source(step)) for source in self._sources.values()]
        sizes = step.outputs.shape, step.hidden.shape, (step.params.shape[0], self._network.further_size)
        results = [step.params.new_empty(size) for size in sizes]
        self._program([*arguments, *results], step.params.shape[0])
        return Slopes(*(result if used else None for result, used in zip(results, self._used, strict=True)))

    def _compile(self, step: Step) -> None:
        rewind, generators = rewinder(self._agent), host_generators()
        try:
            self._surroundings = Surroundings([type(self._agent)], ["loss", "row_weights"])
            self._record(step)
            if host_generators() != generators:
                raise NotCompilableError("it draws from NumPy's or Python's generator")
            self.assumed = self.assumed or self._assumptions(step)
        except Exception:  # If the loss itself is at fault, it raises again under autograd.
            self.assumed = _BY_AUTOGRAD
        rewind()

    def _agrees_with_autograd(self, step: Step) -> bool:
        rewind, compiled = rewinder(self._agent), self._run(step)
        rewind()
        exact = self._network.slopes(*step)[1]
        rewind()
        if exact.by_params is not None:
            exact = exact._replace(by_params=exact.by_params[:, : self._network.further_size])
        return all(
            found is expected or (found is not None and expected is not None and agree(found, expected))
            for found, expected in zip(compiled, exact, strict=True)
        )

    @torch.inference_mode(False)
    def _record(self, step: Step) -> None:
        """A first run finds the arguments, and a second is recorded."""
        self._sources: dict[Hashable, Source] = {}
        self._read: dict[str, None] = {}  # the names of the agent's attributes, as an ordered set
        examples: dict[Hashable, Tensor] = {}

        def find(key: Hashable, source: Source) -> Tensor:
            if key not in examples:
                self._sources[key], examples[key] = source, source(step)[:1].clone()
            return examples[key]

        slopes = self._of_one_lane(step, find, nullcontext())
        self._used = [slope is not None for slope in slopes]
        further = step.params[:, : self._network.further_size]
        results = [torch.zeros_like(one[:1]) for one in (step.outputs, step.hidden, further)]

        def function(_: Any, *tensors: Tensor) -> None:
            given = {
                key: one.to(_inner_type(examples[key])) for key, one in zip(examples, tensors, strict=False)
            }
            slopes = self._of_one_lane(step, lambda key, _: given[key], WithoutValues())
            for result, slope in zip(tensors[-3:], slopes, strict=True):
                if slope is not None:
                    result.copy_(slope)

        arguments = [*(one.float().contiguous() for one in examples.values()), *results]
        self._program = Program(function, arguments, set(range(len(examples), len(arguments))))

    def _of_one_lane(self, step: Step, lookup: Lookup, guard: Any) -> Slopes:
        """The loss runs within the context `guard`."""
        network, agent = self._network, stand_in_for(self._agent, lookup, self._read)

        def of_batch(name: str) -> Any:
            is_present = getattr(step.batch, name) is not None
            return lookup(name, lambda step: getattr(step.batch, name)) if is_present else None

        def bound(end: int) -> Tensor:
            return lookup(("bound", end), lambda step: step.batch.bounds[end])

        def stored(name: str) -> Tensor:
            return lookup(("stored", name), lambda step: network.extras.of(step.batch, name))

        def mean_loss(rows: Rows) -> Tensor:
            with guard:
                return self._losses(agent, replace(rows, stored=stored)).mean(1).sum()

        arms, targets, heads = map(of_batch, ("arms", "targets", "heads"))
        bounds = (bound(0), bound(1)) if step.batch.bounds else None
        batch = Batch(arms, arms, arms, targets, heads, bounds=bounds, logistic=step.batch.logistic)
        further = lookup("further", lambda step: step.params[:, : network.further_size])
        outputs = lookup("outputs", lambda step: step.outputs)
        hidden = lookup("hidden", lambda step: step.hidden)
        return network.slopes(further, batch, outputs, hidden, mean_loss)[1]

    def reseed(self, rng: Any) -> None:
        """It has no random streams of its own."""


def _form_of(value: Any) -> Any:
    """A tensor's values are an argument of the program. Anything else is a constant in it."""
    return (value.shape, value.dtype) if type(value) is not LaneValue and isinstance(value, Tensor) else value


def _inner_type(example: Tensor) -> torch.dtype:
    return torch.float32 if example.is_floating_point() else example.dtype
