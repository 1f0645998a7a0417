"""Locks on to a sighted preamble of one mode, and follows its packet to the end."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from emitprint.signals.dsp import fft, ifft, phasors, power, vertex
from emitprint.signals.excerpts import Excerpter, fast_size
from emitprint.signals.lora.settings import Mode
from emitprint.signals.packets import run_length

SYNC_SYMBOLS = 2
DOWNCHIRPS = 2.25
LEAST_UPCHIRPS = 5
SEARCH_SYMBOLS = 15  # after the last sighting, within which the downchirps end
NEAR_BINS = np.arange(-10, 11) / 4
CHECKED = np.append(np.arange(-LEAST_UPCHIRPS, 0) - SYNC_SYMBOLS, [0, 1])  # symbols from the first downchirp


@dataclass(frozen=True)
class Lock:
    start: float  # of the first upchirp, in the stream's samples
    data_start: float
    centre: float  # Hz from the stream's centre
    upchirps: int
    signal: float  # power
    noise: float  # power, over the whole sampled band
    threshold: float  # a data symbol's peak rises above this, and noise does not


class Receiver:
    """Works on symbols resampled to twice the bandwidth. Places are in the stream's samples."""

    def __init__(self, mode: Mode, rate: float) -> None:
        self.mode, self._rate = mode, rate
        self.symbol = mode.seconds * rate
        self._width = width = 2 * mode.chips
        self._symbols = Excerpter(rate, 2 * mode.bandwidth, width, 0.8 * mode.bandwidth, mode.bandwidth)
        self._up = mode.upchirp(np.arange(width) / width - 0.5)
        self._near = phasors(-np.outer(np.arange(width) / width, NEAR_BINS)) / np.float32(math.sqrt(width))
        # A downchirp of twice the sweep matches in full wherever the channel lies in the band.
        sweep = mode.upchirp(np.arange(2 * width) / width - 1).conj()
        self._long_downchirp = fft(sweep, fast_size(SEARCH_SYMBOLS * width)).conj()

    def lock(self, samples: np.ndarray, earliest: float, sighted: float, tone: float) -> Lock | None:
        """The packet last sighted at `sighted`, which began no sooner than `earliest`; None if it is none."""
        fits = [self._try(samples, *guess) for guess in self._guesses(samples, sighted, tone)]
        _, downchirp, centre = max(fits)
        if not self._is_preamble(self._dechirped(samples, downchirp, centre, CHECKED)):
            return None
        numbers = np.arange(min(math.ceil((earliest - downchirp) / self.symbol), CHECKED[0] - 1), 2)
        rows = self._dechirped(samples, downchirp, centre, numbers)
        heights, bins = self._peaks(rows)
        rising = heights[: -2 - SYNC_SYMBOLS][::-1]
        level, noise = np.median(rising[:LEAST_UPCHIRPS]), _noise(rows[-LEAST_UPCHIRPS - 4 : -4])
        count = max(run_length(rising - (level + 1.5 * math.sqrt(noise)) / 2), LEAST_UPCHIRPS)
        own = slice(len(rising) - count, len(rising))
        # Time and frequency move an upchirp's tone alike and a downchirp's oppositely. The slope is the
        # sender's clock error. The first chirp is left out, since the oscillator is still settling.
        slope, intercept = np.polyfit(numbers[own][1:], bins[own][1:], 1)
        offset = (intercept + slope / 2 + bins[-2:].mean()) / 2
        chip = self.symbol / self.mode.chips
        first = numbers[own.start]
        if own.start:  # the packet's own phase noise is not the receiver's noise
            noise = min(noise, _noise(rows[max(own.start - 4, 0) : own.start]) or noise)
        folded = _folded(rows[own])
        clutter = folded[:, 4:-4].max(axis=1).mean()
        return Lock(
            downchirp + first * self.symbol - (intercept + slope * (first - 0.5) - offset) * chip,
            downchirp + DOWNCHIRPS * self.symbol - (intercept + slope * DOWNCHIRPS - offset) * chip,
            centre + offset / self.mode.seconds,
            count,
            float(np.mean(heights[own] ** 2) - noise) / self._width,
            noise * self._rate / (2 * self.mode.bandwidth),
            clutter + 0.35 * (folded.max(axis=1).mean() - clutter),
        )

    def loudness(self, samples: np.ndarray, starts: np.ndarray, centre: float) -> np.ndarray:
        """The height of the data symbol's tone at each of `starts`, to compare with a lock's threshold."""
        return _folded(self._symbols(samples, starts, centre) * self._up.conj()).max(axis=1)

    def _guesses(self, samples: np.ndarray, sighted: float, tone: float) -> list[tuple[float, float]]:
        """Where the downchirps may begin, and at what centre frequency."""
        width = self._width
        band = self._symbols(samples, sighted + self.symbol * np.arange(1, SEARCH_SYMBOLS), tone).ravel()
        match = np.abs(ifft(fft(band, len(self._long_downchirp)) * self._long_downchirp))
        match = match[: len(band) - 2 * width + 1]
        # In symbols from `sighted`: the upchirps pass the tone at 0.5, 1.5, ... and the first downchirp here.
        crossing = 2 + int((match[:-width] * match[width:]).argmax()) / width
        shares = (crossing - 0.5) % 1 / 2 + np.array([-1, -0.5, 0, 0.5])
        return [
            (sighted + (crossing - share - 0.5) * self.symbol, tone + share * self.mode.bandwidth)
            for share in shares[np.abs(shares) < 0.65].tolist()
        ]

    def _try(self, samples: np.ndarray, downchirp: float, centre: float) -> tuple[float, float, float]:
        """How well a guess fits, and the guess corrected."""
        heights, bins = self._peaks(self._dechirped(samples, downchirp, centre, CHECKED[-5:]))
        up, down = float(np.sort(bins[:-2])[1]), float(bins[-2:].mean())
        lateness = (up - down) / 2 / self.mode.chips * self.symbol
        return float(heights.sum()), downchirp - lateness, centre + (up + down) / 2 / self.mode.seconds

    def _dechirped(self, samples: np.ndarray, downchirp: float, centre: float, at: np.ndarray) -> np.ndarray:
        rows = self._symbols(samples, downchirp + at * self.symbol, centre)
        return rows * np.where(at[:, None] < 0, self._up.conj(), self._up)

    def _peaks(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The height of each row's tone near 0 Hz, and its frequency in bins."""
        spectra = np.abs(rows @ self._near)
        best = spectra[:, 1:-1].argmax(axis=1) + 1
        left, top, right = np.take_along_axis(spectra, best[:, None] + np.arange(-1, 2), axis=1).T
        between = np.clip(vertex(left, top, right), -1, 1)
        return top, NEAR_BINS[best] + between * (NEAR_BINS[1] - NEAR_BINS[0])

    def _is_preamble(self, rows: np.ndarray) -> bool:
        heights, _ = self._peaks(rows)
        up, down, noise = heights[:-2] ** 2, heights[-2:] ** 2, _noise(rows)
        audible = up.min() > 4 * noise and up.mean() > 9 * noise and down.mean() > 9 * noise
        even = min(up.min(), down.min()) > 0.15 * max(up.mean(), down.mean())
        # A mode of the same slope and half the bandwidth matches just as well, but only for half of a symbol.
        quarters = power(rows[:-2].reshape(len(up), 4, -1).sum(axis=2)).mean(axis=0)
        return bool(audible and even and quarters.min() > 0.2 * quarters.mean())


def _noise(rows: np.ndarray) -> float:
    """The power in a bin near 0 Hz, tones aside."""
    spectra, reach = fft(rows), rows.shape[1] // 8
    return float(np.median(power(np.hstack([spectra[:, :reach], spectra[:, -reach:]])))) / math.log(2)


def _folded(rows: np.ndarray) -> np.ndarray:
    """The spectra of dechirped rows, adding the two tones into which a symbol's wrap divides it."""
    return np.abs(fft(rows)).reshape(len(rows), 2, -1).sum(axis=1)
