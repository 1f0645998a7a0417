"""A PyTorch network as an ONNX graph."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from emitprint.training.objective import tensors

OPSET = 17


def export_graph(network: nn.Module, sample: Mapping[str, np.ndarray]) -> bytes:
    """Inputs are named as in `sample`, outputs as in the dict that `network` returns; any batch size runs."""
    inputs = tuple(tensors(sample, network).values())
    with torch.no_grad():
        outputs = list(network(*inputs))
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor takes seconds and a further dependency.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            inputs,
            graph,  # type: ignore[arg-type]
            input_names=list(sample),
            output_names=outputs,
            dynamic_axes={name: {0: "windows"} for name in [*sample, *outputs]},
            opset_version=OPSET,
            dynamo=False,
        )
    return graph.getvalue()


@torch.no_grad()
def count_flops(network: nn.Module, sample: Mapping[str, np.ndarray]) -> int:
    """Operations in the convolutions and linear layers, for one window."""
    counts = []

    def count(layer: nn.Module, _: object, output: torch.Tensor) -> None:
        counts.append(2 * layer.get_parameter("weight")[0].numel() * output[0].numel())

    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear)]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    network(*tensors(sample, network).values())
    for hook in hooks:
        hook.remove()
    return sum(counts)
