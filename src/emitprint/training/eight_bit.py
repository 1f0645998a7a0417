"""A graph's convolutions in 8-bit integers, which run two to three times as fast.

Every scale is fixed here, so a window's result does not depend on its batch. `onnxruntime.quantization` is
not used: it fails on weights that the exporter shares, works through files, and does not correct the biases.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from emitprint.encoders.network.worker import start_session

# Processors without VNNI add pairs of products in 16 bits. With 2 x 255 x 64 under 2^15 they cannot saturate,
# and so give the same sums as those with it.
LARGEST_WEIGHT = 64
LARGEST_BIAS = 2**30
FEWEST_CHANNELS = 32  # into a convolution; narrower ones gain no time

Inputs = Mapping[str, np.ndarray]


class Span(NamedTuple):
    """What one tensor held during calibration."""

    lowest: float  # at most 0
    highest: float
    means: np.ndarray  # of each channel

    @property
    def step(self) -> np.float32:
        return np.float32(max(self.highest - self.lowest, 1e-6) / 255)


def eight_bit_graph(graph: bytes, calibration: Iterable[Inputs]) -> bytes | None:
    """None if it does not suit. The first convolution is left, since 8 bits would blur the samples."""
    model = onnx.load_from_string(graph)
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    readers: dict[str, list[NodeProto]] = defaultdict(list)
    for node in model.graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
        for name in node.input:
            readers[name].append(node)
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"][1:]
    if min((weights[node.input[1]].shape[1] for node in convolutions), default=0) < FEWEST_CHANNELS:
        return None
    # A matrix product rounds differently with the size of the batch, and 8 bits after it would magnify that.
    kinds = [node.op_type for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    if set(kinds[: len(convolutions) + 1]) != {"Conv"}:
        return None

    def rectified(node: NodeProto) -> str:
        """The result of the ReLU after `node`, if it has one: a scale that starts at 0 does its work."""
        after = readers[node.output[0]]
        return (after[0] if [reader.op_type for reader in after] == ["Relu"] else node).output[0]

    results = {node.output[0]: rectified(node) for node in convolutions}
    sums = (reader for name in results.values() for reader in readers[name] if reader.op_type == "Add")
    names = [*results.values(), *(node.input[0] for node in convolutions), *map(rectified, sums)]
    spans = _calibrate(model, list(dict.fromkeys(names)), calibration)
    constants: dict[str, np.ndarray] = {}
    for name, span in spans.items():
        _, step, zero = _integer(name)
        constants |= {step: np.array(span.step), zero: np.array(round(-span.lowest / span.step), np.uint8)}

    # Each such tensor is also given back as floats. ONNX Runtime then adds two of them as integers by itself.
    nodes = []
    for node in model.graph.node:
        name = node.output[0]
        if name in results:
            source, kernel, bias = node.input
            own = _integer_weights(weights[kernel], weights[bias], spans[source])
            parts = [f"{name}.{part}" for part in ("weights", "steps", "nought", "bias")]
            constants |= dict(zip(parts, own, strict=True))
            name = results[name]
            integers, *scale = _integer(name)
            nodes.append(
                helper.make_node("QLinearConv", [*_integer(source), *parts[:3], *scale, parts[3]], [integers])
            )
            nodes[-1].attribute.extend(node.attribute)
        elif name in results.values():
            continue
        elif name in spans:
            integers, *scale = _integer(name)
            node.output[0] = f"{name}.exact"
            nodes += [node, helper.make_node("QuantizeLinear", [node.output[0], *scale], [integers])]
        else:
            nodes.append(node)
        if name in spans:
            nodes.append(helper.make_node("DequantizeLinear", _integer(name), [name]))
    return _assembled(model, nodes, weights | constants)


def _integer(name: str) -> list[str]:
    """The names of a tensor's integers, of their step and of the one that stands for zero."""
    return [f"{name}.{part}" for part in ("integers", "step", "zero")]


def _calibrate(model: onnx.ModelProto, names: list[str], calibration: Iterable[Inputs]) -> dict[str, Span]:
    watched = deepcopy(model)
    watched.graph.ClearField("output")
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = start_session(watched.SerializeToString())
    batches = [
        [(maps.min(initial=0), maps.max(), maps.mean(axis=(2, 3))) for maps in session.run(names, inputs)]
        for inputs in calibration
    ]
    spans = {}
    for name, seen in zip(names, zip(*batches, strict=True), strict=True):
        lowest, highest, means = zip(*seen, strict=True)
        spans[name] = Span(
            float(min(lowest)), max(float(max(highest)), 0), np.concatenate(means).mean(axis=0)
        )
    return spans


def _integer_weights(kernel: np.ndarray, bias: np.ndarray, source: Span) -> list[np.ndarray]:
    """The weights, each filter's step, their zero and the bias, which takes up the mean error of rounding."""
    largest = np.abs(kernel).max(axis=(1, 2, 3))
    steps = np.maximum(largest / LARGEST_WEIGHT, np.abs(bias) / source.step / LARGEST_BIAS).clip(1e-12)
    integers = np.round(kernel / steps[:, None, None, None])
    lost = (kernel - integers * steps[:, None, None, None]).sum(axis=(2, 3)) @ source.means
    offsets = np.round((bias + lost) / steps / source.step)
    return [integers.astype(np.int8), steps, np.array(0, np.int8), offsets.astype(np.int32)]


def _assembled(model: onnx.ModelProto, nodes: list[NodeProto], constants: dict[str, np.ndarray]) -> bytes:
    """`model` with those of `nodes` and `constants` that its outputs need."""
    needed, kept = {port.name for port in model.graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output) and node.output[0] not in constants:
            kept.append(node)
            needed.update(node.input)
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items() if name in needed]
    graph = model.graph
    graph.CopyFrom(helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, stored))
    return model.SerializeToString()
