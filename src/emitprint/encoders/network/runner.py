"""A model's graph in ONNX Runtime: in this process if its cost is known to be small, else in the sandbox."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from emitprint.encoders.intake import SAMPLES_A_BATCH, Intake
from emitprint.encoders.network import EMBEDDING
from emitprint.encoders.network.cost import cost_of
from emitprint.encoders.network.messages import read_model
from emitprint.encoders.network.sandbox import OverLimitError, allowance, run_apart
from emitprint.encoders.network.worker import start_session
from emitprint.errors import EmitprintError

# For one run in this process. The largest built-in network, on the widest window, takes 2^33.4 and 2^26.5.
MOST_FLOPS, MOST_VALUES = 1 << 36, 1 << 27
VALUES_A_RUN = 1 << 23  # few enough for the layers to hand them on in the processor's cache
MOST_OUTPUTS = 1 << 20  # numbers in one output for one window
RULED_OPSET = 17
FEWEST_WINDOWS = 2  # a network that ends in `squeeze()` loses its first axis on one


class Network:
    """Any number of threads may run it at once.

    Raises ValueError, with the words that follow "the network", for a graph that is refused.
    """

    def __init__(self, graph: bytes, intake: Intake) -> None:
        model = read_model(graph)
        self._intake, self._graph = intake, model.SerializeToString()
        self.output_names: list[str] = [port.name for port in model.graph.output]
        if EMBEDDING not in self.output_names:
            raise ValueError(f"gives no {EMBEDDING}")
        try:
            self.local: _Local | None = _Local(model, intake)
        except ValueError:
            self.local = None
        # A result that depends on the others in its batch needs the batches that it had when it was enrolled.
        self.batch = self.local.batch if self.local else max(SAMPLES_A_BATCH // intake.width, 1)
        probe = intake.inputs(np.ones((1 if self.local else FEWEST_WINDOWS, intake.width), np.complex64))
        try:
            (vectors,) = self._batch([EMBEDDING], probe)
        except ValueError as error:
            raise ValueError(f"does not run: {error}") from error
        if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
            raise ValueError(f"does not give one vector of finite numbers for each window as its {EMBEDDING}")

    def run(self, windows: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        inputs, parts, first = self._intake.inputs(windows), [], 0
        while first < len(windows):
            count = min(self.batch, len(windows) - first)
            try:
                parts.append(self._batch(names, _rows(inputs, first, count)))
                first += count
            except ValueError as error:
                if not isinstance(error, OverLimitError) or count <= FEWEST_WINDOWS:
                    raise EmitprintError(f"the model's network fails on these bursts: {error}") from error
                self.batch = max(count // 16, FEWEST_WINDOWS)
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def _batch(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        windows = len(inputs["samples"])
        if self.local and self.local.takes(windows):
            outputs = self.local.run(names, inputs)
        else:
            outputs = run_apart(self._graph, names, inputs)
        for name, output in zip(names, outputs, strict=True):
            if output.shape[:1] != (windows,) or output.dtype.kind not in "fiub":
                raise ValueError(f"its {name} is not one row of numbers for each window")
            if output[0].size > MOST_OUTPUTS and output[0].size > MOST_OUTPUTS * allowance():
                raise ValueError(OverLimitError(f"{MOST_OUTPUTS * allowance():,.0f} numbers a window"))
        return outputs


class _Local:
    """A session in this process, which saves starting another and lets each core run a batch of its own.

    Raises ValueError unless the cost is known and small, and each window's result is its own.
    """

    def __init__(self, model: Any, intake: Intake) -> None:
        unlike = np.exp(1j * np.outer([0, 1], np.arange(intake.width) ** 1.5)).astype(np.complex64)
        probe = intake.inputs(unlike)
        self._graph, self._inputs = model.graph, {name: values.shape[1:] for name, values in probe.items()}
        self.takes = cache(self._takes)
        # ONNX Runtime computes with the declared sizes while it loads, so they must be the real ones.
        declared = [(port.name, _declared_shape(port)) for port in model.graph.input]
        real = [(name, (None, *shape)) for name, shape in self._inputs.items()]
        if declared != real or {opset.version for opset in model.opset_import} != {RULED_OPSET}:
            raise ValueError("the rules for shapes do not apply")
        flops, values = cost_of(self._graph, self._shapes(1))
        self.batch = max(min(VALUES_A_RUN // (values + intake.width), MOST_FLOPS // 2 // (flops + 1)), 1)
        if not self.takes(1):
            raise ValueError("it costs too much")
        for port in model.graph.output:
            port.type.tensor_type.ClearField("shape")  # ONNX Runtime would take it on trust
        try:
            self._session = start_session(model.SerializeToString())
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise ValueError(error) from error
        if self.takes(2):
            (both,), (alone,) = (self.run([EMBEDDING], inputs) for inputs in (probe, _rows(probe, 1, 1)))
            if both.shape != (2, alone.size) or not _close(both[1], alone.ravel()):
                raise ValueError("a result depends on the others in its batch")

    def run(self, names: Sequence[str], inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        try:
            return self._session.run(names, inputs)
        except Exception as error:
            raise ValueError(error) from error

    def _takes(self, windows: int) -> bool:
        """Asked for each size of batch, since a graph can compute with that size."""
        with contextlib.suppress(ValueError):
            flops, values = cost_of(self._graph, self._shapes(windows))
            return flops <= MOST_FLOPS and values <= MOST_VALUES
        return False

    def _shapes(self, windows: int) -> dict[str, tuple[int, ...]]:
        return {name: (windows, *shape) for name, shape in self._inputs.items()}


def _declared_shape(port: Any) -> tuple[int | None, ...]:
    axes = port.type.tensor_type.shape.dim
    return tuple(axis.dim_value if axis.HasField("dim_value") else None for axis in axes)


@np.errstate(all="ignore")
def _close(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.linalg.norm(first.astype(float) - second) <= 1e-4 * np.linalg.norm(second))


def _rows(inputs: Mapping[str, np.ndarray], first: int, count: int) -> dict[str, np.ndarray]:
    return {name: values[first : first + count] for name, values in inputs.items()}
