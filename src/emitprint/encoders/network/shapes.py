"""The operators of the built-in networks, each with the shape of its result.

Every shape follows from the inputs' shapes and from small constants, never from the samples. The shape
inference of ONNX is no guard: it gives up on computed shapes, and its own cost has no bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

INT64 = 7  # ONNX's number for the type
MOST_FOLLOWED = 64  # numbers in a tensor that may go into a shape

Shape = tuple[int, ...]

# A tensor is an array: of int64 where its numbers are known before the run, else a `blank` of its shape.
_NOTHING = np.float32(np.nan)


def blank(shape: Any) -> np.ndarray:
    """Takes no memory, and nor does any view of it."""
    return np.broadcast_to(_NOTHING, tuple(shape))


def known(tensor: np.ndarray) -> bool:
    return tensor.dtype == np.int64


@dataclass(frozen=True)
class Step:
    """One node: its inputs, with None where one is left out, and its attributes."""

    inputs: list[Any]
    attributes: dict[str, Any]

    def numbers(self, place: int, name: str = "") -> Any:
        """The input at `place` as a list, else the attribute that some operators have for it, else None."""
        if place >= len(self.inputs) or self.inputs[place] is None:
            return self.attributes.get(name)
        if not known(self.inputs[place]):
            raise ValueError("a size is not a constant")
        return self.inputs[place].ravel().tolist()


def _alike(step: Step) -> np.ndarray:
    return blank(step.inputs[0].shape)


def _elementwise(step: Step) -> np.ndarray:
    return blank(np.broadcast_shapes(*(tensor.shape for tensor in step.inputs)))


def _flatten(step: Step) -> np.ndarray:
    data, axis = step.inputs[0], step.attributes.get("axis", 1)
    return data.reshape(math.prod(data.shape[:axis]), math.prod(data.shape[axis:]))


def _slice(step: Step) -> np.ndarray:
    data, starts, ends = step.inputs[0], step.numbers(1), step.numbers(2)
    axes, strides = step.numbers(3) or range(len(starts)), step.numbers(4) or [1] * len(starts)
    cuts = [slice(None)] * data.ndim
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        # ONNX Runtime takes the largest integers to mean "to the end", whichever way it goes.
        last = None if end in (2**31 - 1, 2**63 - 1) else end
        cuts[axis] = slice(max(start, -data.shape[axis]), last, stride)
    return data[(*cuts, ...)]


def _concat(step: Step) -> np.ndarray:
    axis = step.attributes["axis"]
    return blank(_replaced(step.inputs[0].shape, axis, [sum(part.shape[axis] for part in step.inputs)]))


def _gather(step: Step) -> np.ndarray:
    data, places = step.inputs
    return blank(_replaced(data.shape, step.attributes.get("axis", 0), places.shape))


def _reduce(step: Step) -> np.ndarray:
    data, axes = step.inputs[0], step.numbers(1, "axes")
    gone, kept = np.arange(data.ndim)[axes or ...], step.attributes.get("keepdims", 1)
    return blank(
        1 if axis in gone else size for axis, size in enumerate(data.shape) if kept or axis not in gone
    )


def _gemm(step: Step) -> np.ndarray:
    left, right = (tensor.shape for tensor in step.inputs[:2])
    return blank([left[bool(step.attributes.get("transA"))], right[not step.attributes.get("transB")]])


def _matmul(step: Step) -> np.ndarray:
    left, right = (tensor.shape for tensor in step.inputs)
    columns = right[-1:] if len(right) > 1 else ()
    return blank([*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *columns])


def _convolution(step: Step, weights: np.ndarray) -> np.ndarray:
    kernel = list(weights.shape[2:])
    if step.attributes.get("kernel_shape", kernel) != kernel:
        raise ValueError("its weights are not of the shape of its window")
    return _sliding(step, len(weights), kernel)


def _pool(step: Step) -> np.ndarray:
    return _sliding(step, step.inputs[0].shape[1], step.attributes["kernel_shape"])


def _global_pool(step: Step) -> np.ndarray:
    rows, channels, *sides = step.inputs[0].shape
    return blank([rows, channels, *[1] * len(sides)])


def _sliding(step: Step, channels: int, kernel: Any) -> np.ndarray:
    (rows, _, *sides), given, ones = step.inputs[0].shape, step.attributes, [1] * len(kernel)
    pads, strides = given.get("pads", [0] * 2 * len(kernel)), given.get("strides", ones)
    reaches = [(size - 1) * gap + 1 for size, gap in zip(kernel, given.get("dilations", ones), strict=True)]
    if min(*strides, *reaches, *kernel) < 1 or min(pads) < 0:
        raise ValueError("its window is not valid")
    rooms = [
        side + sum(pads[axis :: len(kernel)]) - reach
        for axis, (side, reach) in enumerate(zip(sides, reaches, strict=True))
    ]
    if min(rooms) < 0:
        raise ValueError("its window is wider than its input")
    return blank([rows, channels, *(room // stride + 1 for room, stride in zip(rooms, strides, strict=True))])


def _replaced(shape: Shape, axis: int, sizes: Any) -> Shape:
    place = range(len(shape))[axis]
    return (*shape[:place], *sizes, *shape[place + 1 :])


def _each(names: str, rule: Callable[[Step], np.ndarray]) -> dict[str, Callable[[Step], np.ndarray]]:
    return dict.fromkeys(names.split(), rule)


RULES: dict[str, Callable[[Step], np.ndarray]] = {
    **_each("Abs Cast Clip Exp Relu Sigmoid Sign Tanh QuantizeLinear DequantizeLinear", _alike),
    **_each("Add Div Mul Sub", _elementwise),
    **_each("ReduceL2 ReduceMean ReduceSum", _reduce),
    **_each("AveragePool MaxPool", _pool),
    "GlobalAveragePool": _global_pool,
    "Identity": lambda step: step.inputs[0],
    "Constant": lambda step: step.attributes["value"],
    "Shape": lambda step: np.array(step.inputs[0].shape, np.int64),
    "Expand": lambda step: blank(np.broadcast_shapes(step.inputs[0].shape, step.numbers(1))),
    "Flatten": _flatten,
    "Unsqueeze": lambda step: np.expand_dims(step.inputs[0], step.numbers(1)),
    "Transpose": lambda step: step.inputs[0].transpose(step.attributes.get("perm")),
    "Slice": _slice,
    "Concat": _concat,
    "Gather": _gather,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": lambda step: _convolution(step, step.inputs[1]),
    "QLinearConv": lambda step: _convolution(step, step.inputs[3]),
}
