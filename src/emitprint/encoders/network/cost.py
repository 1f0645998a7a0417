"""What one run of a graph costs, worked out from shapes before anything runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from emitprint.encoders.network.shapes import INT64, MOST_FOLLOWED, RULES, Shape, Step, blank

MOST_NODES = 100_000
MOST_AXES = 8
_ATTRIBUTE_FIELDS = {1: "f", 2: "i", 4: "t", 7: "ints"}  # by type
_ANY = (
    "alpha",
    "axes",
    "axis",
    "beta",
    "dilations",
    "group",
    "kernel_shape",
    "pads",
    "perm",
    "strides",
    "to",
)
# Those that the rules allow for, where only some values are.
_SOME = {"ceil_mode": (0,), **dict.fromkeys(("count_include_pad", "keepdims", "transA", "transB"), (0, 1))}
_FLOAT_TYPES = (1, 10, 11)


class Cost(NamedTuple):
    flops: int  # in convolutions and matrix products, a multiplication and an addition counting as two
    values: int  # in all results and in the windows that convolutions and pools slide


def cost_of(graph: Any, inputs: Mapping[str, Shape]) -> Cost:
    """Raises ValueError for a graph whose cost cannot be known."""
    flops = values = 0
    try:
        for operator, step, result in foreseen(graph, inputs):
            products, slid = _work(operator, step, result)
            flops += 2 * products
            values += slid + _size(result)
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError("no rule fits") from error
    return Cost(flops, values)


def foreseen(graph: Any, inputs: Mapping[str, Shape]) -> Iterator[tuple[str, Step, np.ndarray]]:
    """Each node's operator, what it is given, and a stand-in for its result."""
    if len(graph.node) > MOST_NODES:
        raise ValueError("too many nodes")
    tensors: dict[str, np.ndarray] = {}

    def define(name: str, tensor: np.ndarray) -> None:
        if not name or name in tensors or tensor.ndim > MOST_AXES:
            raise ValueError("a tensor has no name of its own, or too many axes")
        tensors[name] = tensor

    floats = {*inputs, *(stored.name for stored in graph.initializer if stored.data_type in _FLOAT_TYPES)}
    for name, shape in inputs.items():
        define(name, blank(shape))
    for stored in graph.initializer:
        define(stored.name, _tensor(stored))
    for node in graph.node:
        rule, (output,) = RULES[node.op_type], node.output
        step = Step([tensors[name] if name else None for name in node.input], _attributes(node))
        if _gives_floats(node, step, floats):
            floats.add(output)
        elif node.op_type == "Div":
            raise ValueError("a division of whole numbers can end the process")
        define(output, rule(step))
        yield node.op_type, step, tensors[output]


def _attributes(node: Any) -> dict[str, Any]:
    attributes = {}
    for attribute in node.attribute:
        name, field = attribute.name, _ATTRIBUTE_FIELDS[attribute.type]
        value = getattr(attribute, field)
        ruled = name in _ANY or name == "value" or value in _SOME[name]
        if not ruled or name in attributes or attribute.HasField("g"):
            raise ValueError("the rules do not allow for an attribute")
        attributes[name] = _tensor(value) if field == "t" else list(value) if field == "ints" else value
    return attributes


def _tensor(stored: Any) -> np.ndarray:
    tensor = blank(stored.dims)
    if _size(tensor) > stored.ByteSize() + MOST_FOLLOWED:
        raise ValueError(f"a tensor declares the shape {tensor.shape}, but holds less")
    if stored.data_type != INT64 or tensor.size > MOST_FOLLOWED:
        return tensor
    numbers = np.frombuffer(stored.raw_data, "<i8") if stored.HasField("raw_data") else stored.int64_data
    return np.array(numbers, np.int64).reshape(tensor.shape)


def _gives_floats(node: Any, step: Step, floats: set[str]) -> bool:
    match node.op_type:
        case "Constant":
            return all(attribute.t.data_type in _FLOAT_TYPES for attribute in node.attribute)
        case "Cast":
            return step.attributes["to"] in _FLOAT_TYPES
        case "Shape" | "QuantizeLinear" | "DequantizeLinear":
            return node.op_type == "DequantizeLinear"
    return node.input[0] in floats


def _size(tensor: np.ndarray) -> int:
    """An empty axis counts as 1, since a loop over the other axes still takes its time."""
    return math.prod(size or 1 for size in tensor.shape)


def _work(operator: str, step: Step, result: np.ndarray) -> tuple[int, int]:
    """Products of two numbers, and values in sliding windows."""
    given, size = step.inputs, _size(result)
    match operator:
        case "Conv" | "QLinearConv":
            weights = given[1 if operator == "Conv" else 3]
            taps = _size(weights[0, 0])
            return size * _size(weights[0]), size // len(weights) * given[0].shape[1] * taps
        case "AveragePool" | "MaxPool":
            return 0, size * math.prod(step.attributes["kernel_shape"])
        case "Gemm":
            return _size(given[0]) * result.shape[1], 0
        case "MatMul":
            return size * given[0].shape[-1], 0
    # A reduction reads far more than it writes.
    return 0, max(_size(given[0]) - size, 0) if operator.startswith(("Reduce", "Global")) else 0
