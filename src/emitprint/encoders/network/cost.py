"""What one run of a graph costs, worked out from shapes before anything runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from emitprint.encoders.network.shapes import INT64, MOST_FOLLOWED, RULES, Shape, Step, blank

MOST_NODES = 100_000
MOST_AXES = 8
_ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 6: "floats", 7: "ints", 8: "strings"}  # by type
_FLAGS = ("allowzero", "ceil_mode", "fmod", "keepdims", "noop_with_empty_axes", "transA", "transB")
_FLOAT_TYPES = (1, 10, 11)


class Cost(NamedTuple):
    flops: int  # in convolutions and matrix products, a multiplication and an addition counting as two
    values: int  # in all results and in the windows that convolutions and pools slide
    outputs: dict[str, Shape]


def cost_of(graph: Any, inputs: Mapping[str, Shape]) -> Cost:
    """Raises ValueError for a graph whose cost cannot be known."""
    if len(graph.node) > MOST_NODES:
        raise ValueError(f"has more than {MOST_NODES:,} nodes")
    tensors: dict[str, np.ndarray] = {}

    def define(name: str, tensor: np.ndarray) -> None:
        if name in tensors or tensor.ndim > MOST_AXES:
            raise ValueError(f"{name!r} is defined twice, or has more than {MOST_AXES} axes")
        if name:
            tensors[name] = tensor

    flops = values = 0
    floats = {*inputs, *(stored.name for stored in graph.initializer if stored.data_type in _FLOAT_TYPES)}
    place = "weights"
    try:
        for name, shape in inputs.items():
            define(name, blank(shape))
        for stored in graph.initializer:
            define(stored.name, _tensor(stored))
        for node in graph.node:
            place = f"{node.domain} {node.op_type} node".strip()
            if node.op_type not in RULES or node.domain not in ("", "ai.onnx"):
                raise ValueError("that operator is not allowed")
            step = Step(
                [tensors[name] if name else None for name in node.input], _attributes(node), len(node.output)
            )
            if _gives_floats(node, step, floats):
                floats.update(node.output)
            elif node.op_type in ("Div", "Mod") and min(step.numbers(1)) < 1:  # it can stop the process
                raise ValueError("whole numbers may be divided only by positive constants")
            made = RULES[node.op_type](step)
            results = made if isinstance(made, list) else [made]
            for name, result in zip(node.output, results, strict=True):
                define(name, result)
            products, slid = _work(node.op_type, step, results[0])
            flops += 2 * products
            values += slid + sum(map(_size, results))
        place = "outputs"
        return Cost(flops, values, {port.name: tensors[port.name].shape for port in graph.output})
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"is refused at its {place}: {cause}") from error


def _attributes(node: Any) -> dict[str, Any]:
    attributes = {}
    for attribute in node.attribute:
        field = _ATTRIBUTE_FIELDS[attribute.type]
        value = getattr(attribute, field)
        attributes[attribute.name] = (
            _tensor(value) if field == "t" else list(value) if attribute.type > 5 else value
        )
    if len(attributes) < len(node.attribute):
        raise ValueError("an attribute is given twice")
    if any(attributes.get(flag, 0) not in (0, 1) for flag in _FLAGS):
        raise ValueError("a flag is neither 0 nor 1")
    return attributes


def _tensor(stored: Any) -> np.ndarray:
    if stored.data_location:
        raise ValueError("they refer to data in another file, which is not allowed")
    tensor = blank(stored.dims)
    if _size(tensor) > stored.ByteSize() + MOST_FOLLOWED:
        raise ValueError(f"a tensor declares the shape {tensor.shape}, but holds less")
    if stored.data_type != INT64 or tensor.size > MOST_FOLLOWED:
        return tensor
    numbers = np.frombuffer(stored.raw_data, "<i8") if stored.HasField("raw_data") else stored.int64_data
    return np.array(numbers, np.int64).reshape(tensor.shape)


def _gives_floats(node: Any, step: Step, floats: set[str]) -> bool:
    match node.op_type:
        case "Constant" | "ConstantOfShape":
            return all(attribute.t.data_type in _FLOAT_TYPES for attribute in node.attribute)
        case "Cast":
            return step.attributes["to"] in _FLOAT_TYPES
        case "Shape" | "QuantizeLinear" | "DequantizeLinear":
            return node.op_type == "DequantizeLinear"
    return node.input[node.op_type == "Where"] in floats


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
        case "GRU" | "LSTM" | "RNN":
            return _size(given[0][..., 0]) * (_size(given[1]) + _size(given[2])), 4 * size
    # A reduction reads far more than it writes.
    return 0, max(_size(given[0]) - size, 0) if operator.startswith(("Reduce", "Global")) else 0
