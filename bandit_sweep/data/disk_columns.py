"""Files are read by rows and encoded by columns. This turns one into the other on disk, to spare memory."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class DiskColumns:
    def __init__(self, scratch: Path, dtype: DTypeLike) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._dtype = dtype
        self._shapes: list[tuple[int, ...]] = []

    def append(self, block: NDArray[Any]) -> None:
        """`block` is [columns, rows]. Where it has fewer columns than another, the rest are zero."""
        np.save(self._folder / f"{len(self._shapes)}.npy", block)
        self._shapes.append(block.shape)

    def columns(self) -> NDArray[Any]:
        """[columns, rows], mapped. Call it once, after the last block."""
        width, rows = max(shape[0] for shape in self._shapes), sum(shape[1] for shape in self._shapes)
        path, size, start = self._folder / "columns", np.dtype(self._dtype).itemsize, 0
        with path.open("wb") as file:  # not through a map, where a full disk would kill the process
            file.truncate(width * rows * size)
            for index, (_, count) in enumerate(self._shapes):
                for column, values in enumerate(np.load(self._folder / f"{index}.npy")):
                    file.seek((column * rows + start) * size)
                    file.write(values.astype(self._dtype).data)
                (self._folder / f"{index}.npy").unlink()
                start += count
        return np.asarray(np.memmap(path, self._dtype, mode="r", shape=(width, rows)))
