"""A module on the CPU, in float32: the same interface, computed by programs that are recorded from it.

A call for which no program can be made is left to torch. That follows from the module and the shapes alone,
so a resumed run gives the same bits. Torch also takes every call while the module's `Surroundings` are not
as they were recorded.
"""

import functools

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.modules.compiled import Compiled, Purpose, Signature
from bandit_sweep.models.modules.network import ModuleNetwork
from bandit_sweep.models.network import Batch, Pullback
from bandit_sweep.models.programs.program import Gathered, as_argument

_ROWS = 64  # rows at a time. The rest go by powers of two, so that a few programs serve every number of rows.
_MOST_UNSPLIT = {False: 32, True: 1024}  # by `training`. Rows that cannot be split need a program a size.

Tensors = dict[str, Tensor | None]


class FusedModuleNetwork(ModuleNetwork):
    backend = "kernel"

    def __init__(self, compiled: Compiled, lanes: Lanes) -> None:
        super().__init__(compiled.flat, compiled.traits, lanes)
        self._compiled = compiled

    def evaluate(self, params: Tensor, batch: Batch, hidden: bool) -> Tensor:
        results = params.new_empty(*batch.rows.shape, self.width if hidden else self.outputs)
        ran = self._run("forward", batch, {"params": params}, {"hidden" if hidden else "outputs": results})
        return results if ran else super().evaluate(params, batch, hidden)

    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        lowest, highest = batch.bounds or (None, None)
        of_model = {"lowest": lowest, "highest": highest, "rows": _count(batch.rows.shape[1])}
        of_rows = {"arms": batch.arms, "targets": batch.targets, "heads": batch.heads}
        gradient = self._backward(params, batch, step, of_model, of_rows)
        return super().gradient(params, batch, step) if gradient is None else gradient

    def pullback(self, params: Tensor, batch: Batch, step: int | None = None) -> Pullback:
        """Going back repeats the forward pass, as no model's activations are kept."""
        batch, in_torch = Batch(batch.x, batch.rows, batch.arms), super().pullback
        outputs, hidden = (params.new_empty(*batch.rows.shape, n) for n in (self.outputs_per_arm, self.width))
        of_rows: Tensors = {"arms": batch.arms, "outputs": outputs, "hidden": hidden}
        if not self._run("forward", batch, {"params": params}, of_rows, step):
            return in_torch(params, batch, step)

        def back(by_outputs: Tensor | None, by_hidden: Tensor | None) -> Tensor:
            of_rows = {"arms": batch.arms, "by_outputs": by_outputs, "by_hidden": by_hidden}
            gradient = self._backward(params, batch, step, {}, of_rows)
            return in_torch(params, batch, step).back(by_outputs, by_hidden) if gradient is None else gradient

        return Pullback(outputs, hidden, back)

    def predict_with_variance(
        self, params: Tensor, contexts: Contexts, variances: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch = self.every_arm(contexts)
        values, spreads = params.new_empty(2, *batch.rows.shape)
        of_rows: Tensors = {"arms": batch.arms, "outputs": values, "spreads": spreads}
        if self.traits.splits(training=False) and self._run(
            "variance", batch, {"params": params, "variances": variances}, of_rows, most_rows=1
        ):
            return values.view(*contexts.x.shape[:2], -1), spreads.view(*contexts.x.shape[:2], -1)
        return super().predict_with_variance(params, contexts, variances)

    def _backward(
        self, params: Tensor, batch: Batch, step: int | None, of_model: Tensors, of_rows: Tensors
    ) -> Tensor | None:
        gradient = params.new_empty(params.shape[0], self.size)
        buffers = params[:, self.size :] if step is not None and params.shape[1] > self.size else None
        of_model = {"params": params, "gradient": gradient, "buffers": buffers} | of_model
        return gradient if self._run("backward", batch, of_model, of_rows, step) else None

    def _run(
        self,
        purpose: Purpose,
        batch: Batch,
        of_model: Tensors,
        of_rows: Tensors,
        step: int | None = None,
        most_rows: int = _ROWS,
    ) -> bool:
        """False if there is no program for it. The tensors are as `Program.on_rows` takes them."""
        if self._compiled.surroundings.have_changed():
            return False
        rows, training = batch.rows.shape[1], step is not None
        whole = {name: as_argument(one) for name, one in of_model.items() if one is not None}
        split = {name: as_argument(one) for name, one in of_rows.items() if one is not None}
        splits = self.traits.splits(training)
        if not splits and rows > _MOST_UNSPLIT[training]:
            return False
        parts = _parts(rows, most_rows) if splits else [(0, rows, 1)]
        if purpose == "backward" and [count for _, _, count in parts] != [1]:
            purpose = "backward in parts"
            whole["gradient"].zero_()
        shapes = tuple([(name, one.shape[1:]) for name, one in whole.items()])
        row_shapes = tuple([(name, one.shape[2:]) for name, one in split.items()])
        program_for = functools.partial(Signature, purpose, training, batch.logistic, shapes, row_shapes)
        programs = [self._compiled.program(program_for(size)) for _, size, _ in parts]
        if not all(programs):
            return False

        keys = self.keys(whole["params"], batch, step) if training in self.traits.draws else None
        x = Gathered(
            batch.x.float().contiguous(), batch.rows if batch.rows.stride(1) == 1 else batch.rows.contiguous()
        )
        for program, (first, size, count) in zip(programs, parts, strict=True):
            assert program
            program.on_rows(x, list(whole.values()), list(split.values()), (first, size, count), keys)
        return True


@functools.lru_cache(maxsize=256)
def _parts(rows: int, most: int) -> list[tuple[int, int, int]]:
    """The first row, the size and the count of each run of equal parts."""
    runs, first, size = [], 0, most
    while first < rows:
        if count := (rows - first) // size:
            runs.append((first, size, count))
        first, size = first + count * size, size // 2
    return runs


@functools.lru_cache(maxsize=16)
def _count(rows: int) -> Tensor:
    return torch.tensor([[float(rows)]])
