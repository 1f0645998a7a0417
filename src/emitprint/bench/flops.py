"""The cost of a trained network, counted from its ONNX graph, whichever program made that."""

from __future__ import annotations

import io
import math
import zipfile

import numpy as np

from emitprint.encoders.model import GRAPH, Model

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def graph_flops(model: Model) -> int:
    """Multiplications and additions in the convolutions and matrix products, for one window."""
    import onnx
    import onnxruntime

    with zipfile.ZipFile(io.BytesIO(model.content)) as archive:
        network = onnx.load_from_string(archive.read(GRAPH))
    nodes = [node for node in network.graph.node if node.op_type in _PRODUCTS]
    # Running it gives every shape, where inference stops at the first one that depends on the batch.
    names = list(dict.fromkeys(name for node in nodes for name in (*node.input[:2], node.output[0])))
    del network.graph.output[:]
    network.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(network.SerializeToString(), options, ["CPUExecutionProvider"])
    intake = model.card.intake
    values = session.run(names, intake.inputs(np.ones((1, intake.width), np.complex64)))
    shapes = {name: value.shape for name, value in zip(names, values, strict=True)}
    total = 0
    for node in nodes:
        given, weights, result = (shapes[name] for name in (*node.input[:2], node.output[0]))
        if node.op_type == "MatMul":
            total += math.prod(result) * given[-1]
        elif node.op_type == "Gemm":
            total += math.prod(given) * result[-1]
        else:
            total += math.prod(result if node.op_type == "Conv" else given) * math.prod(weights[1:])
    return 2 * total
