"""A trained encoder: one zip file of an ONNX graph, the JSON card that says how to use it, and arrays."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy

from emitprint.encoders.holdout import Acquaintance
from emitprint.encoders.intake import Intake
from emitprint.encoders.network import EMBEDDING as EMBEDDING
from emitprint.errors import InputError, UsageError
from emitprint.io.atomic import replacing
from emitprint.io.faults import reading
from emitprint.io.frames import Frames
from emitprint.threads import in_threads

if TYPE_CHECKING:
    from emitprint.encoders.network.runner import Network

FORMAT = 1
LARGEST_MODEL = 512 << 20  # bytes; the largest built-in network takes 50 MB
LARGEST_CARD = 4 << 20  # bytes; with the longest preamble it takes a tenth of that
MOST_PACKING = 16  # weights hardly compress
CARD, GRAPH, ARRAYS = "card.json", "encoder.onnx", "arrays.safetensors"
SEEN = "seen"
SAMPLES_A_PIECE = 1 << 17  # of one thread's work
FEWEST_PIECES = 8
SAMPLES_A_CUT = 1 << 21  # for a network that runs in the sandbox, and there on all cores


@dataclass(frozen=True)
class Card:
    recipe: str  # the one that trained it; recipes that share an encoder share this name
    intake: Intake
    classes: Annotated[int, msgspec.Meta(ge=1, le=100_000)]  # devices in the training data
    flops: int  # for one window, a multiplication and an addition counting as two
    training: dict[str, Any] = field(default_factory=dict)  # options, seed and outcome, for the record
    format: int = FORMAT


@dataclass(frozen=True)
class Model:
    """Making one, or restoring it from a registry, raises ValueError unless its network is safe and runs."""

    content: bytes = field(repr=False)  # the whole model file

    def __post_init__(self) -> None:
        _opened(self.content)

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
            if (size := Path(path).stat().st_size) > LARGEST_MODEL:
                raise InputError(path, f"a model file may be at most {LARGEST_MODEL >> 20} MiB")
            with Path(path).open("rb") as file:
                content = file.read(size or LARGEST_MODEL)  # a pipe has no size
        try:
            return cls(content)
        except ValueError as error:
            raise InputError(path, str(error)) from error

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
        return list(self._parts.network.output_names)

    def gives_classes(self, name: str) -> bool:
        """Whether there is an output `name` with a column for each class."""
        probe = np.ones((2, self.card.intake.width), np.complex64)
        return name in self.output_names and self.run(probe, name)[0].shape[1:2] >= (self.card.classes,)

    def embed(self, frames: Frames) -> np.ndarray:
        """(rows, dimensions), float32. Raises UsageError if the model was made for another signal."""
        return self.outputs(frames, EMBEDDING)[0]

    def outputs(self, frames: Frames, *names: str) -> list[np.ndarray]:
        """The network's named outputs, one row a frame: the mean over the frame's windows."""
        intake, network = self.card.intake, self._network(names)
        if not len(frames):
            return [output[:0] for output in network.run(np.ones((2, intake.width), np.complex64), names)]

        def pooled(piece: Frames) -> list[np.ndarray]:
            windows = intake.cut(piece)
            return [windows.pooled(output) for output in network.run(windows.iq, names)]

        widest = frames.width * max(intake.sample_rate / frames.sample_rate, 1)
        size = self._piece(len(frames), max(int(widest), intake.width))
        return _joined(in_threads(pooled, list(frames.batches(size))))

    def run(self, windows: np.ndarray, *names: str) -> list[np.ndarray]:
        """The named outputs for windows that `card.intake` has cut. They are not normalised again."""
        network, size = self._network(names), self._piece(*windows.shape)
        pieces = np.split(windows, range(size, len(windows), size))
        return _joined(in_threads(lambda piece: network.run(piece, names), pieces))

    def acquaintance(self, frames: Frames) -> Acquaintance:
        """Which of `frames` this model was trained or validated on, and as which class."""
        return Acquaintance.of(frames, self.arrays[SEEN])

    @property
    def _parts(self) -> _Parts:
        return _opened(self.content)

    def _network(self, names: tuple[str, ...]) -> Network:
        if missing := set(names) - set(self.output_names):
            raise UsageError(
                f"this recipe needs a model that gives {min(missing)}, and one trained by "
                f"{self.card.recipe} does not; train one with this recipe"
            )
        return self._parts.network

    def _piece(self, rows: int, width: int) -> int:
        """Rows for one thread at a time. The number of cores has no say, so it cannot change any rounding."""
        network = self._parts.network
        if not network.local:
            return max(SAMPLES_A_CUT // width, 1)
        return max(min(max(rows // FEWEST_PIECES, network.batch), SAMPLES_A_PIECE // width), 1)


def _joined(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(output) for output in zip(*parts, strict=True)]


class _Parts(NamedTuple):
    card: Card
    arrays: dict[str, np.ndarray]
    network: Network


class _Version(msgspec.Struct):
    format: int


class _RefusedError(ValueError):
    """The cause is known and stated, where a library's own ValueError would only puzzle."""


@lru_cache(maxsize=4)
def _opened(content: bytes) -> _Parts:
    """Kept apart from `Model`, which must stay storable and fit to send to another process."""
    from emitprint.encoders.network.runner import Network

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            room = min(LARGEST_MODEL, MOST_PACKING * len(content) + LARGEST_CARD)
            if sum(member.file_size for member in archive.infolist()) > room:
                raise _RefusedError(f"a model of this size may unpack to at most {room >> 20} MiB")
            card = _read_card(_member(archive, CARD))
            graph, arrays = _member(archive, GRAPH), safetensors.numpy.load(_member(archive, ARRAYS))
        if arrays[SEEN].shape[1:] != (3,) or arrays[SEEN].dtype != np.int64:
            raise KeyError(SEEN)
    except _RefusedError:
        raise
    except Exception as error:  # zipfile and its decompressor raise a dozen unrelated kinds
        raise ValueError("not a model written by `emitprint train`, or a damaged one") from error
    if not np.all((arrays[SEEN][:, 1] >= 0) & (arrays[SEEN][:, 1] < card.classes)):
        raise ValueError(f"the model's card says {card.classes} classes, but its arrays disagree")
    try:
        network = Network(graph, card.intake)
    except ValueError as error:
        raise ValueError(f"the model's network {error}") from error
    return _Parts(card, arrays, network)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the archive declares, which zipfile can promise of these two methods alone."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _RefusedError("a model's members must be stored or deflated")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _read_card(text: bytes) -> Card:
    if len(text) > LARGEST_CARD:
        raise _RefusedError(f"a model's card may be at most {LARGEST_CARD >> 20} MiB")
    try:
        version = msgspec.json.decode(text, type=_Version).format
        if version > FORMAT:
            raise _RefusedError(f"the model has format {version}, newer than {FORMAT}: upgrade emitprint")
        return msgspec.json.decode(text, type=Card)
    except msgspec.DecodeError as error:
        raise _RefusedError(f"the model's card is not valid: {error}") from error
