"""Removes what is known: carrier offset, phase, level and, where frames show one, the channel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emitprint.encoders.waveform.carrier import Rung, fit_ladder, offsets
from emitprint.encoders.waveform.equaliser import Equaliser
from emitprint.signals.dsp import derotate, power

_LADDER_SAMPLES = 1 << 16
_LONGEST_EQUALISED = 1024
_CHANNEL_SHARE = 0.02  # of a frame's energy, that echoes must hold before they are worth removing
_SHORTEST_GAP = 3
_TINY = np.float32(1e-20)
_ZERO, _ONE, _LEAST_MISFIT = (np.array(value, np.float32) for value in (0, 1, 1e-7))
_LEAST_GAIN, _SMALLEST = np.array(1e-12, np.float32), np.array(1e-37, np.float32)  # squared


class Aligned(NamedTuple):
    iq: np.ndarray  # the template, plus this frame's flaws and noise
    offset: np.ndarray  # cycles a sample, from the enrolment's typical carrier
    misfit: np.ndarray  # the power by which the row departs from the template, whose own is 1


@dataclass(frozen=True)
class Aligner:
    """Frames are matched to the template from sample `start` to `stop`; a turn-on differs too much."""

    start: int
    stop: int
    ladder: list[Rung]
    template: np.ndarray
    probes: np.ndarray  # (2, width): their products with a frame give its gain and its remaining offset
    equaliser: Equaliser | None = None
    closes_gaps: bool = False

    @classmethod
    def fit(
        cls, iq: np.ndarray, start: int = 0, equalise: bool | None = None, stop: int | None = None
    ) -> Aligner:
        """Learn from a few hundred rows. Unless told, equalise if the rows' channels differ."""
        stop = stop or iq.shape[1]
        iq = iq / np.maximum(np.sqrt(power(iq[:, start:stop]).mean(axis=1, keepdims=True)), _TINY)
        few = iq[:: min(iq.size // _LADDER_SAMPLES, len(iq) // 24) + 1]
        ladder = fit_ladder(few[:, start:stop])
        steady = derotate(iq, offsets(ladder, iq[:, start:stop]))
        template = steady[
            np.abs(steady[:, start:stop] @ steady[:: len(iq) // 16 + 1, start:stop].conj().T).sum(1).argmax()
        ]
        for _ in range(3):
            template = np.exp(-1j * np.angle(steady[:, start:stop] @ template[start:stop].conj())) @ steady
        aligner = cls(start, stop, ladder, template, template)._around(template, equalise=False)
        if equalise is None:
            equalise = iq.shape[1] <= _LONGEST_EQUALISED and aligner._sees_echoes(steady)
        for _ in range(3 * equalise):
            equaliser = Equaliser.of(aligner.template, slice(start, stop))
            template = equaliser.average_channel(equaliser.equalised(steady).mean(axis=0), steady)
            aligner = aligner._around(template, equalise=True)
        # Silence is a fault only in a signal that holds none once it is on.
        level = np.convolve(power(aligner.template), np.ones(_SHORTEST_GAP) / _SHORTEST_GAP, "valid")
        return replace(aligner, closes_gaps=bool(level[np.argmax(level > 0.5) :].min() > 0.1))

    @property
    def is_wideband(self) -> bool:
        """Whether the template fills its band, repeats and varies in level, as OFDM training does."""
        common = self.template[self.start : self.stop]
        narrowness, envelope = abs(np.vdot(common[:-1], common[1:])) / len(common), np.abs(common)
        return bool(self.ladder[0].lag >= 16 and narrowness < 0.8 and envelope.std() > 0.15 * envelope.mean())

    def align(self, iq: np.ndarray, length: np.ndarray | None = None) -> Aligned:
        """Rows are as wide as the template, which stands in for samples beyond a row's `length`."""
        if self.closes_gaps and np.count_nonzero(iq.view(np.float32) == _ZERO) >= 2 * _SHORTEST_GAP:
            iq = _close_gaps(iq)
        is_all_common = self.stop - self.start == iq.shape[1]
        offset = offsets(self.ladder, iq if is_all_common else iq[:, self.start : self.stop])
        rates, starts = self._unwinding
        iq = np.sin(offset[:, None].dot(rates) + starts).view(np.complex64) * iq
        if self.equaliser:
            iq = self.equaliser.equalised(iq)
        if length is not None:
            missing = np.arange(iq.shape[1]) >= length[:, None]
            seen = self.probes[0] * ~missing
            gain = np.vecdot(seen, iq) / (np.vecdot(seen, self.template) + _TINY)
            iq = np.where(missing, gain[:, None] * self.template, iq)
        for_gain, for_slope, common_size = self._matched
        gain, energy = iq.dot(for_gain), np.vecdot(iq, iq).real
        level = np.square(np.abs(gain)) + energy * _LEAST_GAIN + _SMALLEST
        if not is_all_common:
            energy = np.vecdot(iq[:, self.start : self.stop], iq[:, self.start : self.stop]).real
        iq *= (gain.conj() / level)[:, None]
        misfit = np.hypot(energy / level / common_size - _ONE, _LEAST_MISFIT)
        return Aligned(iq, offset + iq.dot(for_slope).imag, misfit)

    @cached_property
    def _unwinding(self) -> tuple[np.ndarray, np.ndarray]:
        """Phases whose sines are the real and imaginary parts of the turn that takes an offset out."""
        time = np.arange(len(self.template)) - (len(self.template) - 1) / 2
        rates, starts = -2 * np.pi * time.repeat(2), np.tile([np.pi / 2, 0], len(time))
        return rates[None].astype(np.float32), starts[None].astype(np.float32)

    @cached_property
    def _matched(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.probes[0].conj(), self.probes[1].conj(), np.array(self.stop - self.start, np.float32)

    def _around(self, template: np.ndarray, equalise: bool) -> Aligner:
        template = template / max(np.sqrt(power(template[self.start : self.stop]).mean()), _TINY)
        time = np.arange(len(template))
        common = template * ((time >= self.start) & (time < self.stop))
        weight = power(common) + _TINY
        time = time - np.average(time, weights=weight)
        probes = np.stack([common / weight.sum(), common * time / (2 * np.pi * weight @ time**2)])
        equaliser = Equaliser.of(template, slice(self.start, self.stop)) if equalise else None
        return replace(
            self,
            template=template.astype(np.complex64),
            probes=probes.astype(np.complex64),
            equaliser=equaliser,
        )

    def _sees_echoes(self, steady: np.ndarray) -> bool:
        """Whether filtering the template explains much more of the rows than scaling and delaying it does.

        In a narrow band it does not, and what looks like a filter there is the transmitter's pulse shape.
        """
        common = slice(self.start, self.stop)
        rest = Equaliser.of(self.template, common).unexplained(steady)[0]
        filtered = power(rest[:, common]).mean(axis=1)
        plain = np.linalg.qr(np.column_stack([self.template, np.gradient(self.template)])[common])[0]
        delayed = 1 - power(steady[:, common] @ plain.conj()).sum(axis=1) / len(plain)
        return bool(np.median(delayed - filtered) > max(_CHANNEL_SHARE, np.median(filtered) / 2))


def _gaps(iq: np.ndarray) -> np.ndarray:
    """Which samples lie in a run of exact zeros that has signal before and after it."""
    silent = iq == 0
    core = silent[:, :-2] & silent[:, 1:-1] & silent[:, 2:]
    gaps = np.zeros_like(silent)
    for lag in range(_SHORTEST_GAP):
        gaps[:, lag : lag + core.shape[1]] |= core
    leading = np.logical_and.accumulate(silent, axis=1)
    trailing = np.logical_and.accumulate(silent[:, ::-1], axis=1)[:, ::-1]
    return gaps & ~leading & ~trailing


def _close_gaps(iq: np.ndarray) -> np.ndarray:
    """Take out silence that a recorder put between two buffers, by moving up the samples before it."""
    rows = np.flatnonzero((iq == 0).sum(axis=1) >= _SHORTEST_GAP)
    if not len(rows):
        return iq
    gaps = _gaps(iq[rows])
    order = np.argsort(~gaps, axis=1, kind="stable")
    closed = iq.copy()
    closed[rows] = np.take_along_axis(iq[rows], order * ~np.take_along_axis(gaps, order, axis=1), axis=1)
    return closed
