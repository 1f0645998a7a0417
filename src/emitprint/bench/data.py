"""Descriptions of packets, small enough to send to a worker, which reads or simulates their samples."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from emitprint.bench.protocol import Draw, Simulation
from emitprint.encoders.holdout import frame_digests, rows_by_label
from emitprint.errors import InputError
from emitprint.inputs import Inputs, Reading, load
from emitprint.io.datasets import shen, wisig
from emitprint.io.frames import Frames, is_set
from emitprint.registry.roster import tidy_name
from emitprint.signals.dsp import power
from emitprint.simulate import Site, draws

NOWHERE = ""  # the receiver and day of a set that has one of each


class Cell(NamedTuple):
    """Some packets of one transmitter, receiver and day."""

    transmitter: str
    receiver: str
    day: str
    first: int
    packets: int
    seed: int | None = None  # if given they are drawn at random, else taken in order from `first`

    def rows(self, available: int) -> np.ndarray:
        if self.seed is None:
            return np.arange(self.first, self.first + self.packets)
        return np.sort(np.random.default_rng(self.seed).choice(available, self.packets, replace=False))


class Inventory(NamedTuple):
    transmitters: tuple[str, ...]
    receivers: tuple[str, ...]
    days: tuple[str, ...]
    counts: np.ndarray  # packets along those three


@dataclass(frozen=True)
class WisigFile:
    path: Path
    equalised: bool

    def inventory(self) -> Inventory:
        file = wisig.open_wisig(self.path, self.equalised)
        return Inventory(file.transmitters, file.receivers, file.days, file.counts)

    def read(self, cells: Sequence[Cell]) -> Frames:
        file = wisig.open_wisig(self.path, self.equalised)
        whole = (file.cell(cell.transmitter, cell.receiver, cell.day) for cell in cells)
        return Frames.join(
            [frames[cell.rows(len(frames))] for cell, frames in zip(cells, whole, strict=True)]
        )


@dataclass(frozen=True)
class ShenFile:
    path: Path

    def inventory(self) -> Inventory:
        labels, counts = np.unique(shen.open_shen(self.path).labels, return_counts=True)
        return Inventory(tuple(map(str, labels)), (NOWHERE,), (NOWHERE,), counts[:, None, None])

    def read(self, cells: Sequence[Cell]) -> Frames:
        file = shen.open_shen(self.path)
        own = (np.flatnonzero(file.labels == int(cell.transmitter)) for cell in cells)
        return file.rows(
            np.concatenate([rows[cell.rows(len(rows))] for cell, rows in zip(cells, own, strict=True)])
        )


@dataclass(frozen=True)
class Simulated:
    """A set of the same shape as a real one, with as many packets in each cell as are asked for."""

    signal: str
    simulation: Simulation
    transmitters: tuple[str, ...]
    receivers: tuple[str, ...] = (NOWHERE,)
    days: tuple[str, ...] = (NOWHERE,)
    equalised: bool = False
    first_device: int = 0  # the simulator's number for the first transmitter

    def inventory(self) -> Inventory:
        axes = (self.transmitters, self.receivers, self.days)
        return Inventory(*axes, np.broadcast_to(2**31, [len(axis) for axis in axes]))

    def read(self, cells: Sequence[Cell]) -> Frames:
        rate = wisig.SAMPLE_RATE if self.signal == "wifi" else shen.SAMPLE_RATE
        site = Site(self.signal, sample_rate=rate, **msgspec.structs.asdict(self.simulation))
        return Frames.join([self._cell(site, cell, number) for number, cell in enumerate(cells)])

    def _cell(self, site: Site, cell: Cell, number: int) -> Frames:
        frames = site.frames(
            [self.first_device + self.transmitters.index(cell.transmitter)],
            cell.packets,
            receivers=[self.receivers.index(cell.receiver)],
            days=[self.days.index(cell.day)],
            take=cell.first if cell.seed is None else cell.seed,
            equalised=self.equalised,
        )
        if self.signal == "wifi":
            frames = replace(frames, iq=frames.at_width(wisig.WIDTH).copy()).with_columns(length=wisig.WIDTH)
        # The real sets hold neither addresses nor a true SNR.
        place = {"receiver": cell.receiver or None, "day": cell.day or None, "group": number}
        return frames.with_columns(device=cell.transmitter, claimed=None, snr_db=None, **place)


Store = WisigFile | ShenFile | Simulated


@dataclass(frozen=True)
class Cells:
    store: Store
    cells: tuple[Cell, ...]
    snr_db: float | None = None  # of noise to add
    noise_seed: int = 0

    def read(self) -> Frames:
        frames = self.store.read(self.cells)
        if self.snr_db is None:
            return frames
        rng = draws.generator(self.noise_seed, repr(self.cells[0]))
        level = np.sqrt(power(frames.iq).mean(axis=1, keepdims=True) / 10 ** (self.snr_db / 10))
        return replace(frames, iq=frames.iq + level * draws.white_noise(rng, *frames.iq.shape))


@dataclass(frozen=True)
class Labelled:
    """Any labelled input, brought to the signal and tuning of the input `like`."""

    path: Path
    like: Path
    signal: str | None
    packets: int | None
    draw: Draw
    seed: int

    def read(self) -> Frames:
        inputs, reference = load(self.path), load(self.like)
        signal = self.signal or reference.stated_signal()
        frames = inputs.collect(Reading(signal, reference.lowest_tuning(signal), labelled=True))
        _require_whole(inputs)
        if not is_set(frames.device).any():
            raise InputError(self.path, "holds no labelled burst")
        names = {name: name and tidy_name(name) for name in set(frames.device)}  # as a registry has them
        frames = frames.with_columns(device=np.array([names[name] for name in frames.device], object))
        return frames if self.packets is None else frames[np.sort(np.concatenate(list(self._kept(frames))))]

    def _kept(self, frames: Frames) -> Iterator[np.ndarray]:
        places = np.column_stack([frames.device, frames.receiver, frames.day]).astype(str)
        rng = np.random.default_rng(self.seed)
        for rows in rows_by_label(np.unique(places, axis=0, return_inverse=True)[1]):
            yield (rng.permutation(rows) if self.draw == "random" else rows)[: self.packets]


Part = Cells | Labelled


def digest_of(frames: Frames) -> str:
    """The SHA-256 of the samples and of all that a recipe or a score can depend on."""
    labels = (frames.device, frames.receiver, frames.day, frames.group, frames.frequency, frames.reason)
    about = [frames.sample_rate, frames.signal, frames.equalised, *(column.tolist() for column in labels)]
    return hashlib.sha256(frame_digests(frames).tobytes() + msgspec.json.encode(about)).hexdigest()


def is_simulated(part: Part) -> bool:
    return isinstance(part, Cells) and isinstance(part.store, Simulated)


def _require_whole(inputs: Inputs) -> None:
    """Figures on whatever could be read would pass for figures on all of it."""
    if inputs.failures:
        raise inputs.failures[0]
