"""Grey images and their labels in MNIST's IDX format: a header of big-endian sizes, then a byte a value."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.cache import CacheEntry, Writer, cached, digest
from bandit_sweep.data.sources import File, Source, damaged, decompressed, locate
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Coding, Column

VERSION = 1  # in the cache's key: raise it when parsing changes


@dataclass(frozen=True, kw_only=True)
class ImageFiles:
    images: Source
    labels: Source
    classes: tuple[str, ...]  # the names of labels 0, 1, 2...


def load(data: ImageFiles, coding: Coding) -> CacheEntry:
    """The entry holds `x` [images, pixels] and `labels`, and the fact `shape`."""
    sources = data.images, data.labels
    files = locate(sources)

    def build(writer: Writer) -> dict[str, Any]:
        contents, checksums, records = zip(*map(decompressed, sources, files), strict=True)
        images, labels = _array(contents[0], 3, files[0]), _array(contents[1], 1, files[1])
        if len(labels) != len(images) or labels.max() >= len(data.classes):
            fault = f"it should hold a label from 0 to {len(data.classes) - 1} for {len(images):,} images"
            raise damaged(files[1], fault)
        pixels = images.reshape(len(images), -1).T / 255
        columns = [Column(str(at), values) for at, values in enumerate(pixels)]
        Encoding.fit(columns, coding).write(writer, "x", columns)
        writer.append("labels", labels.astype(np.int64))
        checksum = digest([checksums, data.classes])  # runs' names depend on it
        return {"files": records, "checksum": checksum, "shape": [1, *images.shape[1:]]}

    key = {"files": [file.record() for file in files], "data": repr(data), "coding": coding.coding_key()}
    return cached("images", key | {"version": VERSION}, build)


def _array(contents: bytes, dimensions: int, file: File) -> NDArray[np.uint8]:
    start = 4 + 4 * dimensions
    kind, *shape = (int.from_bytes(contents[at : at + 4], "big") for at in range(0, start, 4))
    if kind != 0x800 + dimensions or not 0 < math.prod(shape) == len(contents) - start:
        raise damaged(file, f"it should be an IDX file of {'images' if dimensions == 3 else 'labels'}")
    return np.frombuffer(contents, np.uint8, offset=start).reshape(shape)
