"""CIFAR-10's training images, in the publisher's binary format."""

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.sources import File, Source, damaged, find

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
SHAPE = (3, 32, 32)
IMAGES = 50_000
BATCHES = [
    Source(
        name=f"cifar10/cifar-10-batches-bin/data_batch_{number}.bin",
        urls=("https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",),
        member=f"cifar-10-batches-bin/data_batch_{number}.bin",
        archive_sha256="c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    )
    for number in range(1, 6)
]

_RECORD = np.dtype([("label", np.uint8), ("pixels", np.uint8, SHAPE)])
_FEWEST_IMAGES = 10  # a tenth are held out


def batches() -> list[Source]:
    """All five, unless the first is on disk: then those beside it, so that a sample downloads nothing."""
    first = find(BATCHES[0])
    if first is None:
        return BATCHES
    return [batch for batch in BATCHES if (path := find(batch)) and path.parent == first.parent]


def read(files: list[File]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Pixels [images, 3, 32, 32] and labels."""
    parts = []
    for file in files:
        count, rest = divmod(file.path.stat().st_size, _RECORD.itemsize)
        if rest or count < _FEWEST_IMAGES:
            raise damaged(file, f"it should be {_FEWEST_IMAGES} or more records of {_RECORD.itemsize} bytes")
        parts.append(np.fromfile(file.path, _RECORD))
        if parts[-1]["label"].max() >= len(CLASSES):
            raise damaged(file, "a label is not 0 to 9")
    records = np.concatenate(parts)
    return records["pixels"].copy(), records["label"].astype(np.int64)
