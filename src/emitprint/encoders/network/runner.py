"""A checked graph in ONNX Runtime."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from emitprint.encoders.intake import Intake
from emitprint.encoders.network.cost import Cost, cost_of
from emitprint.encoders.network.messages import read_model
from emitprint.errors import EmitprintError

# For one run. The largest built-in network, on one of the widest windows, takes 2^33.4 and 2^26.5.
MOST_FLOPS, MOST_VALUES = 1 << 36, 1 << 27
VALUES_A_RUN = 1 << 23  # few enough for the layers to hand them on in the processor's cache
MOST_OUTPUTS = 1 << 18  # numbers for one window
OLDEST_OPSET = 11


class Network:
    """Each run takes one thread, and any number may go at once.

    Raises ValueError, with the words that follow "the network", for a graph that is refused.
    """

    def __init__(self, graph: bytes, intake: Intake) -> None:
        model = read_model(graph)
        self._graph, self._intake = model.graph, intake
        probe = intake.inputs(np.ones((1, intake.width), np.complex64))
        self._inputs = {name: values.shape[1:] for name, values in probe.items()}
        self._costs: dict[int, Cost] = {}
        if any(opset.version < OLDEST_OPSET for opset in model.opset_import if not opset.domain):
            raise ValueError(f"is of an opset older than {OLDEST_OPSET}")
        self._check_inputs()
        self.cost = self._cost(1)  # of one window
        if sum(map(math.prod, self.cost.outputs.values())) > MOST_OUTPUTS:
            raise ValueError(f"gives more than {MOST_OUTPUTS:,} numbers for one window")
        self.batch = max(
            min(VALUES_A_RUN // (self.cost.values + intake.width), MOST_FLOPS // 2 // (self.cost.flops + 1)),
            1,
        )
        self._cost(self.batch)
        for port in model.graph.output:
            port.type.tensor_type.ClearField("shape")  # ONNX Runtime would take it on trust
        try:
            self._session = start_session(model.SerializeToString())
            outputs = self._session.run(list(self.cost.outputs), probe)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise ValueError(f"does not run: {error}") from error
        for (name, shape), output in zip(self.cost.outputs.items(), outputs, strict=True):
            if output.shape != shape or output.dtype.kind not in "fiub" or not np.isfinite(output).all():
                raise ValueError(f"does not give finite numbers as its {name}")

    def run(self, windows: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        inputs, parts = self._intake.inputs(windows), []
        for first in range(0, len(windows), self.batch):
            batch = {name: values[first : first + self.batch] for name, values in inputs.items()}
            try:
                self._cost(len(batch["samples"]))
                parts.append(self._session.run(names, batch))
            except Exception as error:
                raise EmitprintError(f"the model's network fails on these bursts: {error}") from error
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def _check_inputs(self) -> None:
        """ONNX Runtime computes with the declared sizes while it loads, so they must be the real ones."""
        declared = [(port.name, port.type.tensor_type.shape.dim) for port in self._graph.input]
        if sorted(name for name, _ in declared) != sorted(self._inputs):
            raise ValueError(f"does not take just what its card gives it: {' and '.join(self._inputs)}")
        for name, axes in declared:
            shape = (None, *self._inputs[name])
            stated = [
                (axis.dim_value, size)
                for axis, size in zip(axes, shape, strict=False)
                if axis.HasField("dim_value")
            ]
            if len(axes) != len(shape) or any(value != size for value, size in stated):
                raise ValueError(
                    f"does not take any number of {name} of the shape {shape[1:]}, as its card says"
                )

    def _cost(self, windows: int) -> Cost:
        """Checked for each size of batch, since a graph can compute with that size."""
        if windows not in self._costs:
            cost = cost_of(self._graph, {name: (windows, *shape) for name, shape in self._inputs.items()})
            if cost.flops > MOST_FLOPS or cost.values > MOST_VALUES:
                raise ValueError(
                    f"would take {cost.flops:,} operations and {cost.values:,} values in one run, "
                    f"where the limits are {MOST_FLOPS:,} and {MOST_VALUES:,}"
                )
            first = self._costs.get(1, cost).outputs
            if any(shape != (windows, *first[name][1:]) for name, shape in cost.outputs.items()):
                raise ValueError("does not give one row of each output for each window")
            self._costs[windows] = cost
        return self._costs[windows]


def start_session(graph: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_session_config_entry("session.load_model_format", "ONNX")
    # That one would move the pooling after a float convolution to 8 bits, where it is 30 times as slow.
    unwanted = ["QDQPropagationTransformer"]
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], enable_fallback=False, disabled_optimizers=unwanted
    )
