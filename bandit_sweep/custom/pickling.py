"""Pickles a user's agent without what it was supplied with, which the adapter that loads it supplies anew."""

import io
import pickle
from typing import Any

import cloudpickle


def dumps(value: Any, supplied: dict[str, Any]) -> bytes:
    names, file = {id(part): name for name, part in supplied.items()}, io.BytesIO()

    class Pickler(cloudpickle.Pickler):  # It also takes a class that was defined in a notebook or a script.
        def persistent_id(self, part: Any) -> str | None:
            return names.get(id(part))

    Pickler(file).dump(value)
    return file.getvalue()


def loads(pickled: bytes, supplied: dict[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return supplied[name]

    return Unpickler(io.BytesIO(pickled)).load()
