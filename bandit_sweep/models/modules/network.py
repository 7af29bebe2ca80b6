"""A module behind the network interface, in torch. Only a training step uses training mode."""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.modules.flat import FlatModule
from bandit_sweep.models.modules.noise import Noise
from bandit_sweep.models.modules.passes import Pass, forward
from bandit_sweep.models.modules.probe import Traits
from bandit_sweep.models.network import Batch, Network, Pullback, every_event

_CHUNK = 256  # rows evaluated at a time
# The most parameters and activations of one pass. More models than that gain no speed, and cost memory.
_CPU_FLOATS, _GPU_FLOATS = 2**22, 2**27


class ModuleNetwork(Network):
    def __init__(self, flat: FlatModule, traits: Traits, lanes: Lanes | None = None) -> None:
        """It computes only if it has `lanes`."""
        super().__init__(flat.problem)
        self.flat, self.traits = flat, traits
        self.size, self.width, self.has_features = flat.size, flat.width, flat.head is not None
        self.outputs, self.outputs_per_arm = flat.outputs, flat.outputs_per_arm
        self.row_work, self.row_floats = flat.row_work, flat.row_floats
        if lanes:
            self._lane_keys = lanes.draw("module", lambda rng: rng.integers(2**62, size=1))
            self._room = _CPU_FLOATS if lanes.device.type == "cpu" else _GPU_FLOATS

    def initial(self, lanes: Lanes, member: int = 0) -> Tensor:
        draw = lambda rng: self.flat.built_params(int(rng.integers(2**63))).numpy()  # noqa: E731
        return lanes.draw("network", draw, member).to(lanes.dtype)

    def values(self, params: Tensor, batch: Batch) -> Tensor:
        every_output = self.evaluate(params, batch, hidden=False)
        return every_output.gather(2, batch.arms[..., None] % self.outputs).squeeze(2)

    def predict(self, params: Tensor, contexts: Contexts) -> Tensor:
        if contexts.per_arm:
            return super().predict(params, contexts)
        return self.evaluate(params, every_event(contexts), hidden=False)  # One pass gives every arm.

    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        return self.evaluate(params, batch, hidden=True)

    def output_layer(self, params: Tensor) -> Tensor:
        return self.flat.output_layer(params)

    def evaluate(self, params: Tensor, batch: Batch, hidden: bool) -> Tensor:
        """The last hidden layer, or else f of every output, [models, rows, width or outputs]."""
        wanted: Callable[[Pass], Tensor] = lambda one: one.hidden if hidden else one.outputs[..., 0]  # noqa: E731
        chunks = [Batch(batch.x, rows, rows) for rows in batch.rows.split(_CHUNK, 1)]
        parts = [[wanted(one) for _, one in self._passes(params, chunk, goes_back=False)] for chunk in chunks]
        return torch.cat([torch.cat(groups) for groups in parts], 1)

    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        passes, rows = self._passes(params, batch, step), batch.rows.shape[1]
        return torch.cat([one.back(*one.derivatives(batch, models, rows)) for models, one in passes])

    def pullback(self, params: Tensor, batch: Batch, step: int | None = None) -> Pullback:
        groups = list(self._passes(params, batch, step))

        def back(*slopes: Tensor | None) -> Tensor:
            return torch.cat([one.back(*(_of(slope, models) for slope in slopes)) for models, one in groups])

        outputs, hidden = (
            [one.outputs.detach() for _, one in groups],
            [one.hidden.detach() for _, one in groups],
        )
        return Pullback(torch.cat(outputs), torch.cat(hidden), back)

    def _passes(
        self, params: Tensor, batch: Batch, step: int | None = None, goes_back: bool = True
    ) -> Iterator[tuple[slice, Pass]]:
        """A pass for each group of models. In a training `step`, `params` keeps what the module changes."""
        x, training = batch.inputs().to(params.dtype), step is not None
        alone = self.traits.why_not_batched is not None
        size = 1 if alone else max(self._room // (x.shape[1] * self.row_floats + params.shape[1]), 1)
        draws = training in self.traits.draws
        keys = self.keys(params, batch, step) if draws or alone else None
        for models in (slice(start, start + size) for start in range(0, len(params), size)):
            own = _of(keys, models)
            noise = Noise.of(own) if own is not None and draws else None
            with GlobalStream(int(own)) if own is not None and alone else contextlib.nullcontext():
                with torch.inference_mode(False):
                    copies = params[models].clone(), x[models].clone()
                    arms = batch.arms[models].clone() if goes_back else None
                one = forward(self.flat, *copies, arms, training, noise)
            if training:
                with torch.inference_mode():
                    one.store(params[models])
            yield models, one

    def keys(self, params: Tensor, batch: Batch, step: int | None) -> Tensor:
        """What seeds each model's random numbers, [models, 1]: its lane's seed, and the training step.

        A choice may change no state, so outside training a checksum takes the step's place.
        """
        members = torch.arange(len(params) // len(self._lane_keys), device=params.device)
        keys = (self._lane_keys + (members << 40)).view(-1, 1)
        if step is not None:
            return keys + step
        return keys + torch.cat([params, batch.inputs().flatten(1)], 1).view(torch.int32).sum(1, keepdim=True)


def _of(values: Tensor | None, models: slice) -> Tensor | None:
    return None if values is None else values[models]
