"""Frames to their carrier offset and the vectors of each view."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emitprint.encoders.waveform.alignment import Aligned, Aligner
from emitprint.encoders.waveform.subspace import Reading
from emitprint.encoders.waveform.views import Learned, View
from emitprint.io.frames import Frames
from emitprint.signals.dsp import power

SAMPLES_A_BATCH = 1 << 18  # fewer, and threads wait for the interpreter; more, and they wait for memory
_LEAST_PRESENT = 0.85  # of the template's energy; a shorter frame is not measured
_NO_HERTZ, _WORST_MISFIT = np.array(0.0), np.array(1e3, np.float32)


class Measured(NamedTuple):
    carrier: Reading
    misfit: np.ndarray  # infinite where too little of the frame is there
    vectors: list[np.ndarray]  # one for each view

    def at(self, rows: np.ndarray) -> Measured:
        carrier = Reading(self.carrier.position[rows], self.carrier.noise[rows])
        return Measured(carrier, self.misfit[rows], [vectors[rows] for vectors in self.vectors])

    @classmethod
    def join(cls, parts: list[Measured]) -> Measured:
        carriers, misfits, vectors = zip(*parts, strict=True)
        carrier = Reading(*map(np.concatenate, zip(*carriers, strict=True)))
        return cls(carrier, np.concatenate(misfits), list(map(np.concatenate, zip(*vectors, strict=True))))


@dataclass(frozen=True)
class Meter:
    """Reads the samples from `first` on, as many as the aligner's template has."""

    first: int
    aligner: Aligner
    frequency: float | None  # the enrolment's; a crystal's error grows with the channel's frequency
    usual_misfit: float
    carrier_unit: float  # cycles a sample: what noise alone does to the offset of a usual frame
    views: list[View]

    @classmethod
    def of(cls, first: int, aligner: Aligner, sample: Frames) -> Meter:
        """A meter with no views yet."""
        tuned = sample.frequency[sample.frequency > 0]
        blank = cls(first, aligner, float(np.median(tuned)) if len(tuned) else None, 1.0, 1.0, [])
        misfit = float(np.median(blank.align(sample).misfit))
        unit = float(np.sqrt(misfit / 2 * power(aligner.probes[1]).sum()))
        return replace(blank, usual_misfit=misfit, carrier_unit=max(unit, 1e-12))

    @cached_property
    def width(self) -> int:
        return len(self.aligner.template)

    def batches(self, rows: int) -> list[slice]:
        size = SAMPLES_A_BATCH // self.width or 1
        if rows <= size:
            return [slice(rows)]
        return [slice(first, first + size) for first in range(0, rows, size)]

    def align(self, frames: Frames, rows: slice | np.ndarray = slice(None)) -> Aligned:
        iq, length = frames.iq[rows, self.first : self.first + self.width], frames.length[rows]
        if iq.shape[1] == self.width and not np.count_nonzero(length < self._stop):
            return self.aligner.align(iq)
        length = length - self.first
        iq = np.pad(iq, ((0, 0), (0, self.width - iq.shape[1]))) * (np.arange(self.width) < length[:, None])
        aligned = self.aligner.align(iq, length)
        energy = np.append(0, power(self.aligner.template).cumsum())
        aligned.misfit[energy[np.clip(length, 0, self.width)] < _LEAST_PRESENT * energy[-1]] = np.inf
        return aligned

    def measure(self, frames: Frames, rows: slice | np.ndarray) -> Measured:
        aligned = self.align(frames, rows)
        unit, usual_misfit = self._units
        offset = aligned.offset / unit
        if self.frequency and np.count_nonzero(retuned := (tuned := frames.frequency[rows]) > _NO_HERTZ):
            offset[retuned] *= self.frequency / tuned[retuned]
        noise = np.minimum(aligned.misfit, _WORST_MISFIT) / usual_misfit
        vectors = [
            view.model.embed(self.cropped(frames[rows]))
            if isinstance(view, Learned)
            else view.vectors(aligned)
            for view in self.views
        ]
        return Measured(Reading(offset[:, None], noise[:, None]), aligned.misfit, vectors)

    def cropped(self, frames: Frames) -> Frames:
        """Only the samples that are read, so that a network never sees the payload either."""
        iq = frames.at_width(self.first + self.width)[:, self.first :]
        return replace(frames, iq=iq, length=np.clip(frames.length - self.first, 1, self.width))

    @cached_property
    def _stop(self) -> np.ndarray:
        return np.array(self.first + self.width)

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.carrier_unit, np.float32), np.array(self.usual_misfit, np.float32)
