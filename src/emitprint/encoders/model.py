"""A trained encoder: one zip file of an ONNX graph, the JSON card that says how to use it, and arrays."""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy

from emitprint.encoders.holdout import Acquaintance
from emitprint.encoders.intake import Intake
from emitprint.errors import InputError, UsageError
from emitprint.io.atomic import replacing
from emitprint.io.faults import reading
from emitprint.io.frames import Frames

FORMAT = 1
LARGEST_MODEL = 512 << 20  # bytes; the largest built-in network takes 50 MB
CARD, GRAPH, ARRAYS = "card.json", "encoder.onnx", "arrays.safetensors"
EMBEDDING = "embedding"
SEEN = "seen"
SAMPLES_A_CUT = 1 << 21


@dataclass(frozen=True)
class Card:
    recipe: str  # the one that trained it; recipes that share an encoder share this name
    intake: Intake
    classes: int  # devices in the training data
    flops: int  # for one window, a multiplication and an addition counting as two
    training: dict[str, Any] = field(default_factory=dict)  # options, seed and outcome, for the record
    format: int = FORMAT


@dataclass(frozen=True)
class Model:
    content: bytes = field(repr=False)  # the whole model file

    @classmethod
    def of(cls, card: Card, graph: bytes, arrays: Mapping[str, np.ndarray]) -> Model:
        members = {
            CARD: msgspec.json.encode(card),
            GRAPH: graph,
            ARRAYS: safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in arrays.items()}),
        }
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in members.items():
                archive.writestr(zipfile.ZipInfo(name), member)  # undated, so that equal models are equal
        return cls(content.getvalue())

    @classmethod
    def read(cls, path: str | Path) -> Model:
        """Raises InputError unless `path` holds a model that runs."""
        with reading(path):
            if Path(path).stat().st_size > LARGEST_MODEL:
                raise InputError(path, f"a model file may be at most {LARGEST_MODEL >> 20} MiB")
            with Path(path).open("rb") as file:
                content = file.read(LARGEST_MODEL)
        try:
            _opened(content)
        except ValueError as error:
            raise InputError(path, str(error)) from error
        return cls(content)

    def write(self, path: str | Path) -> None:
        """Replace `path` in one step, so that a failure leaves the earlier model whole."""
        with replacing(Path(path)) as file:
            file.write(self.content)

    @property
    def card(self) -> Card:
        return self._parts.card

    @property
    def arrays(self) -> Mapping[str, np.ndarray]:
        """What training stored beside the network, such as class centres."""
        return self._parts.arrays

    @property
    def output_names(self) -> list[str]:
        return [output.name for output in self._parts.session.get_outputs()]

    def embed(self, frames: Frames) -> np.ndarray:
        """(rows, dimensions), float32. Raises UsageError if the model was made for another signal."""
        return self.outputs(frames, EMBEDDING)[0]

    def outputs(self, frames: Frames, *names: str) -> list[np.ndarray]:
        """The network's named outputs, one row a frame: the mean over the frame's windows."""
        if not len(frames):
            silence = np.zeros((1, self.card.intake.width), np.complex64)
            return [output[:0] for output in self.run(silence, *names)]
        parts = []
        for batch in frames.batches(max(SAMPLES_A_CUT // max(frames.width, self.card.intake.width), 1)):
            windows = self.card.intake.cut(batch)
            parts.append([windows.pooled(output) for output in self.run(windows.iq, *names)])
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def run(self, windows: np.ndarray, *names: str) -> list[np.ndarray]:
        """The named outputs for windows that `card.intake` has cut. They are not normalised again."""
        if missing := set(names) - set(self.output_names):
            raise UsageError(
                f"this recipe needs a model that gives {min(missing)}, and one trained by "
                f"{self.card.recipe} does not; train one with this recipe"
            )
        return _run(self._parts.session, self.card.intake, windows, names)

    def acquaintance(self, frames: Frames) -> Acquaintance:
        """Which of `frames` this model was trained or validated on, and as which class."""
        return Acquaintance.of(frames, self.arrays[SEEN])

    @property
    def _parts(self) -> _Parts:
        return _opened(self.content)


class _Parts(NamedTuple):
    card: Card
    arrays: dict[str, np.ndarray]
    session: Any


class _Version(msgspec.Struct):
    format: int


@lru_cache(maxsize=4)
def _opened(content: bytes) -> _Parts:
    """Kept apart from `Model`, which must stay storable and fit to send to another process."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_MODEL:
                raise ValueError(f"a model may unpack to at most {LARGEST_MODEL >> 20} MiB")
            card = _read_card(archive.read(CARD))
            graph, arrays = archive.read(GRAPH), safetensors.numpy.load(archive.read(ARRAYS))
        if arrays[SEEN].shape[1:] != (3,) or arrays[SEEN].dtype != np.int64:
            raise KeyError(SEEN)
    except ValueError:
        raise
    except Exception as error:  # zipfile and its decompressors raise a dozen unrelated kinds
        raise ValueError("not a model written by `emitprint train`, or a damaged one") from error
    return _Parts(card, arrays, _start(graph, card.intake))


def _read_card(text: bytes) -> Card:
    try:
        version = msgspec.json.decode(text, type=_Version).format
        if version > FORMAT:
            raise ValueError(f"the model has format {version}, newer than {FORMAT}: upgrade emitprint")
        return msgspec.json.decode(text, type=Card)
    except msgspec.DecodeError as error:
        raise ValueError(f"the model's card is not valid: {error}") from error


def _start(graph: bytes, intake: Intake) -> Any:
    import onnxruntime

    # ONNX names an outside file under this key, wherever in the graph the tensor sits.
    if b"location" in graph:
        raise ValueError("the model's network refers to data in another file, which is not allowed")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    limit = os.environ.get("OMP_NUM_THREADS", "")  # how job runners share out cores
    options.intra_op_num_threads = int(limit) if limit.isdecimal() else 0
    options.add_session_config_entry("session.force_spinning_stop", "1")  # NumPy needs the cores next
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        (probe,) = _run(session, intake, np.ones((2, intake.width), np.complex64), [EMBEDDING])
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ValueError(f"the model's network does not run: {error}") from error
    if probe.ndim != 2 or len(probe) != 2 or not np.isfinite(probe).all():
        raise ValueError("the model's network does not give one finite vector for each frame")
    return session


def _run(session: Any, intake: Intake, windows: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
    parts = [session.run(names, intake.inputs(windows[rows])) for rows in intake.batches(len(windows))]
    return [np.concatenate(output) for output in zip(*parts, strict=True)]
