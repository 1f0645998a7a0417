"""Dataclasses of arrays and plain values, stored as safetensors with a JSON header. Loading runs no code."""

from __future__ import annotations

from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors.numpy

StoredT = TypeVar("StoredT")

_TREE = "tree"


def dump(value: object) -> bytes:
    """Serialise nested dataclasses, lists and dicts of plain values and numeric `np.ndarray`s.

    A plain float must be finite, since JSON has no NaN; an array may hold anything numeric.
    """
    arrays: dict[str, np.ndarray] = {}

    def set_aside(leaf: object) -> object:
        if isinstance(leaf, np.generic):
            return leaf.item()
        if not isinstance(leaf, np.ndarray):
            raise NotImplementedError(f"cannot store a {type(leaf).__name__}")
        key = str(len(arrays))
        arrays[key] = np.asarray(leaf, np.complex64 if leaf.dtype.kind == "c" else None, order="C")
        return key

    arrays[_TREE] = np.frombuffer(msgspec.json.encode(value, enc_hook=set_aside), np.uint8)
    return safetensors.numpy.save(arrays)


def restore(blob: bytes, stored_type: type[StoredT]) -> StoredT:
    """Undo `dump`, checking the content against `stored_type`. Raises ValueError if they disagree."""

    def fetch(_: type, key: Any) -> np.ndarray:
        return arrays[key]

    try:
        arrays = safetensors.numpy.load(blob)
        return msgspec.json.decode(arrays[_TREE].tobytes(), type=stored_type, dec_hook=fetch)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError) as error:
        raise ValueError(str(error)) from error
