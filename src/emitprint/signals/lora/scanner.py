"""Spots repeated chirps of one mode anywhere in the band.

Against a chirp of the same slope, a symbol's worth of preamble becomes two tones a bandwidth apart, which
stay put from one symbol to the next whatever the channel and the timing.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from emitprint.signals.dsp import fft, power
from emitprint.signals.excerpts import fast_size, rows_at
from emitprint.signals.lora.settings import Mode

LOOKS = 3  # symbols that must show the same tones
THRESHOLD = 27.0  # their summed power over the noise in a bin; noise alone gives 6
MOST_FROM_ONE = 10.5  # so that a strong data symbol is not enough
NOISE_BINS = 32
SAMPLES_AT_ONCE = 1 << 17  # with fewer, threads wait for the interpreter
_FEWEST_AT_ONCE = 4  # looks, since NumPy transforms several rows faster than one


@dataclass(frozen=True)
class Sighting:
    place: int  # the stream's sample where the first look began
    tone: float  # the chirp's frequency, in Hz, half a symbol later
    strength: float


class Scanner:
    def __init__(self, mode: Mode, rate: float) -> None:
        self.mode, self._rate = mode, rate
        self.symbol = symbol = mode.seconds * rate
        # Every other symbol is enough, except for the slowest, where waiting would hold up all other packets.
        self._stride = symbol * (1 if mode.seconds > 0.02 else 2)
        self._undo = mode.upchirp(np.arange(round(symbol)) / symbol - 0.5).conj()
        self._size = NOISE_BINS * fast_size(round(symbol) / NOISE_BINS)
        self._apart = round(mode.bandwidth / rate * self._size) % self._size
        self._looks, self._looks_at_once = 0, max(SAMPLES_AT_ONCE // self._size, _FEWEST_AT_ONCE)
        self._sighted: deque[tuple[int, list[Sighting]]] = deque()  # by the number of their last look
        self._earlier_pairs = np.zeros((LOOKS - 1, self._size), np.float32)
        self._earlier_spectra = list(self._earlier_pairs)

    def searched(self, until: int) -> float:
        """Preambles that began before this sample are sighted by the time the stream reaches `until`."""
        return (self._looks_before(until) - LOOKS) * self._stride

    def scan(self, samples: np.ndarray, origin: int) -> None:
        """Look at what is new in `samples`, whose first is the stream's sample `origin`."""
        possible = self._looks_before(origin + len(samples))
        while self._looks < possible:
            self._look(samples, origin, min(possible - self._looks, self._looks_at_once))

    def take(self, until: int) -> list[Sighting]:
        """The sightings not yet taken that needed no sample from `until` on."""
        looks, taken = self._looks_before(until), []
        while self._sighted and self._sighted[0][0] < looks:
            taken += self._sighted.popleft()[1]
        return taken

    def same_preamble(self, tone: float, other: float) -> bool:
        apart = abs(tone - other) / self.mode.bandwidth
        return min(apart, abs(apart - 1)) < 1 / 16

    def _looks_before(self, until: int) -> int:
        return max(math.floor((until - len(self._undo)) / self._stride) + 1, 0)

    def _look(self, samples: np.ndarray, origin: int, count: int) -> None:
        places = np.rint((self._looks + np.arange(1 - LOOKS, count)) * self._stride).astype(np.int64)
        rows = rows_at(samples, places[LOOKS - 1 :] - origin, len(self._undo))
        rows *= self._undo
        spectra = power(fft(rows, self._size))
        pairs = _over_noise(spectra)
        pairs += np.roll(pairs, -self._apart, axis=1) if self._apart else 1
        pairs = np.concatenate([self._earlier_pairs, np.minimum(pairs, MOST_FROM_ONE, out=pairs)])
        looks = [*self._earlier_spectra, *spectra]
        self._earlier_pairs, self._earlier_spectra = pairs[1 - LOOKS :], looks[1 - LOOKS :]
        totals = pairs[:-2] + pairs[1:-1]
        totals += pairs[2:]
        for row in np.nonzero(totals.max(axis=1) > THRESHOLD)[0].tolist():
            sightings = self._sightings(int(places[row]), totals[row], looks[row : row + LOOKS])
            self._sighted.append((self._looks + row, sightings))
        self._looks += count

    def _sightings(self, place: int, total: np.ndarray, looks: list[np.ndarray]) -> list[Sighting]:
        """One for each preamble, with the stronger of its two tones."""
        lower = np.flatnonzero(total > THRESHOLD)
        bins = np.stack([lower, (lower + self._apart) % self._size])
        heights = np.stack([spectrum[bins] for spectrum in looks])  # (looks, 2, candidates)
        # Two strong data symbols now and then coincide, with noise for the third.
        ranked = np.sort(heights.sum(axis=1), axis=0)
        steady = ranked[0] > 0.25 * ranked[1]
        summed = heights.sum(axis=0)[:, steady]
        stronger = np.where(summed[0] > summed[1], bins[0, steady], bins[1, steady])
        tones = ((stronger / self._size + 0.5) % 1 - 0.5) * self._rate
        sightings: list[Sighting] = []
        for strength, tone in sorted(zip(summed.max(axis=0).tolist(), tones.tolist(), strict=True))[::-1]:
            if not any(self.same_preamble(tone, other.tone) for other in sightings):
                sightings.append(Sighting(place, tone, strength))
        return sightings


def _over_noise(spectra: np.ndarray) -> np.ndarray:
    """Divide by the mean of nearby bins: carriers and other modes raise only a part of the band."""
    groups = spectra.reshape(len(spectra), -1, NOISE_BINS)
    sums = groups @ np.ones(NOISE_BINS, np.float32)
    around = np.concatenate([sums[:, -1:], sums, sums[:, :1]], axis=1)
    scale = 3 * NOISE_BINS / (around[:, :-2] + sums + around[:, 2:] + np.float32(1e-30))
    return spectra * scale.repeat(NOISE_BINS, axis=1)
