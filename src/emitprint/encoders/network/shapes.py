"""The operators that a network may use, each with the shape of its result.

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
    """One node: its inputs, with None where one is left out, its attributes and its number of outputs."""

    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int

    def numbers(self, place: int, name: str = "") -> Any:
        """The input at `place` as a list, else the attribute that older opsets have for it, else None."""
        if place >= len(self.inputs) or self.inputs[place] is None:
            return self.attributes.get(name)
        if not known(self.inputs[place]):
            raise ValueError("a size or a whole divisor depends on the samples")
        return self.inputs[place].ravel().tolist()

    def result(self, shape: Any, compute: Callable[..., Any]) -> np.ndarray:
        """`compute` of the inputs if they are known and it is small; else a blank."""
        if math.prod(shape) <= MOST_FOLLOWED and all(map(known, self.inputs)):
            return np.asarray(compute(*self.inputs), np.int64)
        return blank(shape)


def _alike(step: Step) -> np.ndarray:
    return blank(step.inputs[0].shape)


def _elementwise(step: Step) -> np.ndarray:
    return blank(np.broadcast_shapes(*(tensor.shape for tensor in step.inputs)))


def _arithmetic(compute: Callable[..., Any]) -> Callable[[Step], np.ndarray]:
    return lambda step: step.result(_elementwise(step).shape, compute)


def _quotient(dividend: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Rounded towards zero."""
    return (dividend - np.fmod(dividend, divisor)) // divisor


def _filled(step: Step) -> np.ndarray:
    shape, value = step.numbers(0), step.attributes.get("value", blank([1]))
    return step.result(shape, lambda _: np.full(shape, value.item())) if known(value) else blank(shape)


def _reshape(step: Step) -> np.ndarray:
    data, literal = step.inputs[0], step.attributes.get("allowzero")
    return data.reshape(
        [size if size or literal else data.shape[axis] for axis, size in enumerate(step.numbers(1))]
    )


def _flatten(step: Step) -> np.ndarray:
    data, axis = step.inputs[0], step.attributes.get("axis", 1)
    return data.reshape(math.prod(data.shape[:axis]), math.prod(data.shape[axis:]))


def _squeeze(step: Step) -> np.ndarray:
    axes = step.numbers(1, "axes")
    return step.inputs[0].squeeze(tuple(axes) if axes else None)


def _slice(step: Step) -> np.ndarray:
    data, starts, ends = step.inputs[0], step.numbers(1, "starts"), step.numbers(2, "ends")
    axes, strides = step.numbers(3, "axes") or range(len(starts)), step.numbers(4) or [1] * len(starts)
    cuts = [slice(None)] * data.ndim
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        # ONNX Runtime takes the largest integers to mean "to the end", whichever way it goes.
        last = None if end in (2**31 - 1, 2**63 - 1) else end
        cuts[axis] = slice(max(start, -data.shape[axis]), last, stride)
    return data[(*cuts, ...)]


def _split(step: Step) -> list[np.ndarray]:
    shape, axis = step.inputs[0].shape, step.attributes.get("axis", 0)
    if step.attributes.get("num_outputs", step.outputs) != step.outputs:
        raise ValueError("it miscounts its outputs")
    even = -(-shape[axis] // step.outputs)
    sizes = step.numbers(1, "split") or [even] * (step.outputs - 1) + [
        shape[axis] - even * (step.outputs - 1)
    ]
    return [blank(_replaced(shape, axis, [size])) for size in sizes]


def _concat(step: Step) -> np.ndarray:
    axis = step.attributes["axis"]
    shape = _replaced(step.inputs[0].shape, axis, [sum(part.shape[axis] for part in step.inputs)])
    return step.result(shape, lambda *parts: np.concatenate(parts, axis))


def _gather(step: Step) -> np.ndarray:
    (data, places), axis = step.inputs, step.attributes.get("axis", 0)
    return step.result(_replaced(data.shape, axis, places.shape), lambda *_: data.take(places, axis))


def _pad(step: Step) -> np.ndarray:
    shape, pads = list(step.inputs[0].shape), step.numbers(1, "pads")
    axes = step.numbers(3) or range(len(shape))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] += before + after
    return blank(shape)


def _reduce(step: Step) -> np.ndarray:
    data, axes = step.inputs[0], step.numbers(1, "axes")
    if not axes and step.attributes.get("noop_with_empty_axes"):
        return blank(data.shape)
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


def _recurrent(step: Step) -> list[np.ndarray]:
    if step.attributes.get("layout"):
        raise ValueError("it must have time as its first axis")
    (times, rows, _), (directions, _, hidden) = step.inputs[0].shape, step.inputs[2].shape
    state = blank([directions, rows, hidden])
    return [blank([times, *state.shape]), state, state][: step.outputs]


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
    padding = given.get("auto_pad", b"NOTSET")
    # With gaps in the window, ONNX Runtime does not pad to the same size as the standard says.
    paddings = [b"NOTSET", b"VALID", *([b"SAME_UPPER", b"SAME_LOWER"] if reaches == kernel else [])]
    if min(*strides, *reaches, *kernel) < 1 or min(pads) < 0 or padding not in paddings:
        raise ValueError("its window is not valid")
    places = []
    for axis, (side, reach, stride) in enumerate(zip(sides, reaches, strides, strict=True)):
        before, after = pads[axis :: len(kernel)] if padding == b"NOTSET" else (0, 0)
        room = side - 1 if padding.startswith(b"SAME") else side + before + after - reach
        if room < 0:
            raise ValueError("its window is wider than its input")
        # Rounding up adds a last window, unless that would start in the padding.
        further = given.get("ceil_mode") and room % stride and (room // stride + 1) * stride < side + before
        places.append(room // stride + 1 + bool(further))
    return blank([rows, channels, *places])


def _replaced(shape: Shape, axis: int, sizes: Any) -> Shape:
    place = range(len(shape))[axis]
    return (*shape[:place], *sizes, *shape[place + 1 :])


def _each(names: str, rule: Callable[[Step], Any]) -> dict[str, Callable[[Step], Any]]:
    return dict.fromkeys(names.split(), rule)


RULES: dict[str, Callable[[Step], np.ndarray | list[np.ndarray]]] = {
    **_each("Abs Atan Ceil Clip Cos Erf Exp Floor Log Neg Not Reciprocal Round Sign Sin Sqrt CumSum", _alike),
    **_each("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid Softplus Softsign", _alike),
    **_each("Tanh Softmax LogSoftmax QuantizeLinear DequantizeLinear LpNormalization", _alike),
    **_each("BatchNormalization InstanceNormalization LayerNormalization", _alike),
    **_each("And Or Greater GreaterOrEqual Less LessOrEqual Max Min Pow PRelu", _elementwise),
    **_each("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", _reduce),
    **_each("AveragePool MaxPool", _pool),
    **_each("GlobalAveragePool GlobalMaxPool", _global_pool),
    **_each("GRU LSTM RNN", _recurrent),
    "Add": _arithmetic(np.add),
    "Sub": _arithmetic(np.subtract),
    "Mul": _arithmetic(np.multiply),
    "Div": _arithmetic(_quotient),
    "Mod": lambda step: _arithmetic(np.fmod if step.attributes.get("fmod") else np.mod)(step),
    "Equal": _arithmetic(np.equal),
    "Where": _arithmetic(np.where),
    "Identity": lambda step: step.inputs[0],
    "Cast": lambda step: step.inputs[0] if step.attributes["to"] == INT64 else _alike(step),
    "Constant": lambda step: step.attributes["value"],
    "ConstantOfShape": _filled,
    "Shape": lambda step: np.array(
        step.inputs[0].shape[step.attributes.get("start") : step.attributes.get("end")], np.int64
    ),
    "Expand": lambda step: blank(np.broadcast_shapes(step.inputs[0].shape, step.numbers(1))),
    "Tile": lambda step: blank(map(math.prod, zip(step.inputs[0].shape, step.numbers(1), strict=True))),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": lambda step: np.expand_dims(step.inputs[0], step.numbers(1, "axes")),
    "Transpose": lambda step: step.inputs[0].transpose(step.attributes.get("perm")),
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Gather": _gather,
    "Pad": _pad,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": lambda step: _convolution(step, step.inputs[1]),
    "QLinearConv": lambda step: _convolution(step, step.inputs[3]),
}
