"""A PyTorch network as an ONNX graph, in floats or, where that loses nothing, in 8-bit integers."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.model import EMBEDDING
from emitprint.encoders.network.runner import Network
from emitprint.encoders.perturbations import PERTURBATIONS
from emitprint.openset import grouped
from emitprint.openset.neighbours import unit_length
from emitprint.signals.dsp import unit_power
from emitprint.training.eight_bit import eight_bit_graph
from emitprint.training.examples import Examples
from emitprint.training.objective import tensors

OPSET = 17
FEWEST_CALIBRATING, MOST_CALIBRATING = 256, 512
FEWEST_JUDGED, MOST_JUDGED, JUDGED_A_DEVICE = 30, 512, 25
LARGEST_ERROR = 0.1  # of a device's own scatter, whose variance it then raises by 1%


def export_graph(network: nn.Module, sample: Mapping[str, np.ndarray]) -> bytes:
    """Inputs are named as in `sample`, outputs as in the dict that `network` returns; any batch size runs."""
    inputs = tuple(tensors(sample, network).values())
    with torch.no_grad():
        outputs = list(network(*inputs))
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor takes 15 to 30 times as long, and onnxscript.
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


def count_flops(network: nn.Module, sample: Mapping[str, np.ndarray]) -> int:
    """Operations in convolutions and matrix products, for one window."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(*tensors(sample, network).values())
    return counter.get_total_flops() // len(sample["samples"])


def quickest_graph(
    graph: bytes, training: Examples, validation: Examples, seed: int
) -> tuple[bytes, dict[str, str | float]]:
    """The 8-bit form of `graph` if it is faithful on `validation`, else `graph`; and a record of why."""
    intake, rng = training.intake, np.random.default_rng(seed)
    rows = np.concatenate(
        [rng.permutation(own)[:JUDGED_A_DEVICE] for own in rows_by_label(validation.labels)]
    )
    judged = validation[rows[:MOST_JUDGED]]
    if len(training) < FEWEST_CALIBRATING or len(judged) - len(np.unique(judged.labels)) < FEWEST_JUDGED:
        return graph, {"precision": "float32"}
    clean = training.iq[rng.permutation(len(training))[:MOST_CALIBRATING]]
    # Later bursts come through other channels and receivers, and must not run off the end of any scale.
    changed = [change(clean[place :: len(PERTURBATIONS)], rng) for place, change in enumerate(PERTURBATIONS)]
    windows = unit_power(np.concatenate([clean, *changed]))
    quick = eight_bit_graph(graph, (intake.inputs(windows[part]) for part in intake.batches(len(windows))))
    if quick is None:
        return graph, {"precision": "float32"}
    exact, rounded = (Network(each, intake).run(judged.iq, [EMBEDDING])[0] for each in (graph, quick))
    error = max(  # some scorers go by distances, and others by angles
        relative_error(exact, rounded, judged.labels),
        relative_error(unit_length(exact), unit_length(rounded), judged.labels),
    )
    chosen, precision = (quick, "int8") if error <= LARGEST_ERROR else (graph, "float32")
    return chosen, {"precision": precision, "int8_error": round(error, 3)}


def relative_error(exact: np.ndarray, rounded: np.ndarray, labels: np.ndarray) -> float:
    """The RMS distance between the two, over the RMS distance of `exact` from each device's true mean."""
    devices = grouped.numbered(labels)
    residuals = exact - grouped.means(exact, np.ones((len(exact), 1)), devices)[devices]
    scatter = np.sum(residuals**2) / (len(exact) - devices.max() - 1)
    return float(np.sqrt(np.sum((rounded - exact) ** 2) / len(exact) / max(scatter, 1e-20)))
