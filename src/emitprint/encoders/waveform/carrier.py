"""The carrier offset of any known waveform, from products of samples at a ladder of growing lags.

A short lag tells the offset roughly but without ambiguity, and each longer one refines it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_STEP = 6  # the most that one lag exceeds the one before
_CANDIDATES = 12  # lags tried for each rung
_LONGEST_PERIOD = 48  # samples; starting from a longer one would leave the offset ambiguous
_PERIODIC = 0.5  # autocorrelation above which a waveform repeats
_SAFE_TURN = 1.2  # radians that enrolled offsets may turn in one period
_CYCLE = np.array(2 * np.pi, np.float32)


@dataclass(frozen=True)
class Rung:
    lag: int
    pattern: np.ndarray  # (1, n): x[n] conj(x[n + lag]) of a frame without offset, weighted by reliability

    def products(self, iq: np.ndarray) -> np.ndarray:
        """One complex number a row, whose angle is the offset times the lag."""
        return np.vecdot(iq[:, : -self.lag], iq[:, self.lag :] * self.pattern)

    def offsets(self, iq: np.ndarray, rough: np.ndarray | None) -> np.ndarray:
        """Of the offsets that each row's product allows, the nearest to `rough` or else to 0."""
        product = self.products(iq)
        cycles = np.arctan2(product.imag, product.real) / _CYCLE
        if rough is not None:
            cycles += np.rint(rough * self._lag - cycles)
        return cycles / self._lag

    @cached_property
    def _lag(self) -> np.ndarray:
        return np.array(self.lag, np.float32)


def offsets(ladder: list[Rung], iq: np.ndarray) -> np.ndarray:
    """Cycles a sample, by row."""
    offset = ladder[0].offsets(iq, None)
    for rung in ladder[1:]:
        offset = rung.offsets(iq, offset)
    return offset


def fit_ladder(iq: np.ndarray) -> list[Rung]:
    """The ladder for rows of like power, on which the typical row has no offset."""
    width = iq.shape[1]
    # Lags that are whole periods see the offset alone, whatever the channel.
    period = _period(iq)
    ladder = [_best_rung(iq, [period] if period else [1, 2])]
    unit = period or 1
    while (lag := ladder[-1].lag) * 2 <= (longest := min(lag * _STEP, width * 0.55)):
        multiples = np.linspace(lag * 2 // unit, longest // unit, _CANDIDATES).astype(int)
        rung = _best_rung(iq, (unit * np.unique(multiples)).tolist())
        expected = np.exp(2j * np.pi * rung.lag * offsets(ladder, iq))
        ladder.append(_turned(rung, np.angle(np.vdot(expected, rung.products(iq)))))
    middle = 2 * np.pi * np.median(offsets(ladder, iq))
    return [_turned(rung, middle * rung.lag) for rung in ladder]


def _best_rung(iq: np.ndarray, lags: list[int]) -> Rung:
    def precision(rung: Rung) -> float:
        return np.median(np.abs(rung.products(iq))) * rung.lag

    return max((_rung(iq, lag) for lag in lags), key=precision)


def _rung(iq: np.ndarray, lag: int) -> Rung:
    """Each row's products are one pattern, turned by its offset: their leading singular vector."""
    products = iq[:, :-lag].conj() * iq[:, lag:]
    pattern = products[np.abs(products @ products[:: len(iq) // 8 + 1].conj().T).sum(axis=1).argmax()]
    for _ in range(3):
        turns = np.exp(-1j * np.angle(products @ pattern.conj()))
        pattern = turns @ products
    pattern = pattern * np.exp(-1j * np.angle(turns.sum()))
    return Rung(lag, pattern[None].conj() / max(np.linalg.norm(pattern), np.float32(1e-20)))


def _turned(rung: Rung, angle: float) -> Rung:
    return Rung(rung.lag, (rung.pattern * np.exp(-1j * angle)).astype(np.complex64))


def _period(iq: np.ndarray) -> int | None:
    """The short period in which the waveform opens, if it has one that keeps the offsets unambiguous."""
    opening = iq[:, : iq.shape[1] * 3 // 5]
    longest = min(_LONGEST_PERIOD, opening.shape[1] // 5)
    if longest < 8:
        return None
    lags = np.arange(1, 2 * longest + 1)
    turns = np.stack([np.vecdot(opening[:, :-lag], opening[:, lag:]) for lag in lags])
    likeness = np.median(np.abs(turns) / (np.vecdot(opening, opening).real + 1e-20), axis=1)
    likeness[np.minimum.accumulate(likeness) > _PERIODIC / 2] = 0  # a narrow band is not a repetition
    lasting = np.minimum(likeness[:longest], likeness[1::2])  # nor is a likeness at one lag alone
    best = int(lasting.argmax())
    reach = np.quantile(np.abs(np.angle(turns[best] * turns[best].sum().conj())), 0.9)
    return int(lags[best]) if lasting[best] > _PERIODIC and reach < _SAFE_TURN else None
