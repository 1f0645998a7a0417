"""An unpickler for dicts, lists, text, numbers and float arrays, and for nothing else.

It follows the opcodes itself and never imports or calls what a file names. An array comes back as the
place of its values in the file, so a pickle of many gigabytes is read in little memory.
"""

from __future__ import annotations

import math
import pickletools
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from emitprint.errors import InputError
from emitprint.progress import track

MOST_OPCODES = 4_000_000  # all of WiSig would take 1.5 million


class _Global(Enum):
    RECONSTRUCT = auto()
    FROM_BUFFER = auto()
    NDARRAY = auto()
    DTYPE = auto()


_ALLOWED = {
    ("numpy.core.multiarray", "_reconstruct"): _Global.RECONSTRUCT,
    ("numpy._core.multiarray", "_reconstruct"): _Global.RECONSTRUCT,
    ("numpy.core.numeric", "_frombuffer"): _Global.FROM_BUFFER,
    ("numpy._core.numeric", "_frombuffer"): _Global.FROM_BUFFER,
    ("numpy", "ndarray"): _Global.NDARRAY,
    ("numpy", "dtype"): _Global.DTYPE,
}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE", "NONE"}
_BYTES_HEADERS = {"SHORT_BINBYTES": 2, "BINBYTES": 5, "BINBYTES8": 9, "BYTEARRAY8": 9}
_FRESH: dict[str, Callable[[], object]] = {
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_TUPLE": tuple,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
}


@dataclass(frozen=True)
class _Bytes:
    offset: int
    size: int


@dataclass
class _Dtype:
    code: str


@dataclass
class PickledArray:
    stored_shape: tuple[int, ...] = (0,)
    axes: tuple[int, ...] = (0,)  # the transposition that turns the stored values into the array
    dtype: str = "<f8"
    offset: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored_shape[axis] for axis in self.axes)

    def read(self, file: BinaryIO) -> np.ndarray:
        file.seek(self.offset)
        values = np.fromfile(file, self.dtype, math.prod(self.stored_shape))
        return values.reshape(self.stored_shape).transpose(self.axes)

    def fill(self, shape: Any, dtype: Any, values: Any, is_fortran: bool, axes: Any = None) -> PickledArray:
        if not (_is_sizes(shape) and isinstance(dtype, _Dtype) and isinstance(values, _Bytes)):
            raise ValueError("an array is malformed")
        if math.prod(shape) * np.dtype(dtype.code).itemsize != values.size:
            raise ValueError(f"an array declares the shape {shape}, but holds {values.size:,} bytes")
        in_order = tuple(range(len(shape)))
        if axes is not None and not (_is_sizes(axes) and tuple(sorted(axes)) == in_order):
            raise ValueError("an array's axes are malformed")
        self.stored_shape, self.axes = (
            (shape[::-1], in_order[::-1]) if is_fortran else (shape, axes or in_order)
        )
        self.dtype, self.offset = dtype.code, values.offset
        return self


def _is_sizes(sizes: object) -> bool:
    return (
        isinstance(sizes, tuple)
        and len(sizes) <= 8
        and all(type(size) is int and size >= 0 for size in sizes)
    )


def load(path: Path) -> Any:
    machine = _Machine()
    with path.open("rb") as file, track(f"Indexing {path.name}", path.stat().st_size) as advance:
        bounded: Any = _BoundedReads(file, path.stat().st_size)
        done = 0
        try:
            for number, (opcode, argument, position) in enumerate(pickletools.genops(bounded)):
                if number == MOST_OPCODES:
                    raise ValueError(f"it has over {MOST_OPCODES:,} opcodes")
                machine.step(opcode.name, argument, position or 0)
                if opcode.name in _BYTES_HEADERS:
                    advance(file.tell() - done)
                    done = file.tell()
            return machine.stack.pop()
        except (ValueError, TypeError, LookupError, DeprecationWarning) as error:
            raise InputError(
                path, f"is cut short or not a pickle of plain data: {str(error)[:200]}"
            ) from error


class _BoundedReads:
    """Keeps a declared length from being allocated when the file is not that long."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        return self._file.read(min(size, self._size))

    def readline(self) -> bytes:
        return self._file.readline(256)


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, name: str, argument: Any, position: int) -> None:
        stack = self.stack
        if name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[argument])
        elif name in _LITERALS:
            stack.append(argument)
        elif name in _BYTES_HEADERS:
            stack.append(_Bytes(position + _BYTES_HEADERS[name], len(argument)))
        elif name in _FRESH:
            stack.append(_FRESH[name]())
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name in ("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"):
            stack.append(tuple(self._take(None if name == "TUPLE" else int(name[-1]))))
        elif name in ("APPEND", "APPENDS"):
            items = self._take(1 if name == "APPEND" else None)
            list.extend(stack[-1], items)
        elif name in ("SETITEM", "SETITEMS"):
            items = self._take(2 if name == "SETITEM" else None)
            if not all(isinstance(key, str) for key in items[::2]):
                raise ValueError("a key is not text")
            dict.update(stack[-1], zip(items[::2], items[1::2], strict=True))
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            stack.append(_find_global(*(argument.split(" ", 1) if name == "GLOBAL" else self._take(2))))
        elif name == "REDUCE":
            stack.append(_reduce(*self._take(2)))
        elif name == "BUILD":
            state = stack.pop()
            _build(stack[-1], state)
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"it uses the opcode {name}")

    def _take(self, count: int | None) -> list[Any]:
        """The top `count` items, or those above the last mark."""
        first = self._marks.pop() if count is None else len(self.stack) - count
        items = self.stack[first:]
        del self.stack[first:]
        return items


def _find_global(module: object, name: object) -> _Global:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise ValueError("a global's name is not text")
    if (module, name) not in _ALLOWED:
        raise ValueError(f"it refers to {module}.{name}, which is not allowed")
    return _ALLOWED[module, name]


def _reduce(function: object, arguments: object) -> object:
    match function, arguments:
        case _Global.RECONSTRUCT, (_Global.NDARRAY, *_):
            return PickledArray()
        case _Global.DTYPE, ("f2" | "f4" | "f8" as code, *_):
            return _Dtype("<" + code)
        case _Global.DTYPE, _:
            raise ValueError("it holds an array that is not of floating-point numbers")
        case _Global.FROM_BUFFER, (values, dtype, shape, "C" | "F" | "K" as order, *axes):
            return PickledArray().fill(shape, dtype, values, order == "F", *axes)
    raise ValueError("it makes a call that builds no plain array")


def _build(target: object, state: object) -> None:
    match target, state:
        case _Dtype() as dtype, (_, "<" | ">" as byte_order, *_):
            dtype.code = byte_order + dtype.code[1:]
        case PickledArray() as array, (_, shape, dtype, fortran_order, values):
            array.fill(shape, dtype, values, fortran_order is True)
        case _:
            raise ValueError("it sets the state of something that is no array")
