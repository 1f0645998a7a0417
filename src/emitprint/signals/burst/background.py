"""What a receiver hears when nobody sends: noise, and steady tones such as a DC spike or a spur.

The stream is looked at in cells of about 128 µs, whose spectra have bins of about 8 kHz.
"""

from __future__ import annotations

import numpy as np

from emitprint.signals.burst.shapes import CHANNEL_HZ, is_angle_modulated, is_carrier, kurtosis, lower_median
from emitprint.signals.dsp import fft, hann, power

CHANNEL_BINS = 32
PEAKED = 4.5  # a channel's power over the cell's median bin
CONSTANT_ENVELOPE = 1.2  # kurtosis
SPUR = 2.5  # a background bin over the median one
PASSBAND_BINS = 16  # the narrowest band of noise that is taken for the receiver's passband
STOP_BAND = (60, 3000)  # how far the rest must lie below one that includes 0 Hz, and below any other
TINY = np.float32(1e-30)


class Background:
    """Holds the weights that level steady tones with the noise, and each channel's floor."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.cell = CHANNEL_BINS << max(round(np.log2(rate / CHANNEL_HZ)), 0)
        self.floor = np.zeros(2 * self.cell // CHANNEL_BINS - 1, np.float32)
        self.learnt = False
        self.simple = False  # one channel with no tone to level, so that a cell's power needs no spectrum
        # Alternating signs put 0 Hz in the middle of the spectrum.
        self._window = (hann(self.cell) * (-1) ** np.arange(self.cell)).astype(np.complex64)
        self._weights: np.ndarray = np.ones(self.cell, np.float32)
        self._passband: np.ndarray | slice = slice(None)
        self._filling: np.ndarray | None = None  # stands in for noise where a filter has removed it
        self._silence_seen = False

    def spectra(self, cells: np.ndarray) -> np.ndarray:
        return power(fft(cells * self._window))

    def levelled(self, spectra: np.ndarray) -> np.ndarray:
        if self.simple:
            return spectra
        weighted = spectra * self._weights
        return weighted if self._filling is None else weighted + self._filling

    def channels(self, spectra: np.ndarray) -> np.ndarray:
        """The mean power of half-overlapping channels: (cells, channels)."""
        halves = np.einsum("ijk->ij", spectra.reshape(len(spectra), -1, CHANNEL_BINS // 2))
        return (halves[:, 1:] + halves[:, :-1]) / CHANNEL_BINS

    def unlike_noise(self, cells: np.ndarray, levelled: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Which cells, whose busiest channels have the power `level`, are narrow or steady in envelope."""
        signal = level > PEAKED * _median_bin(levelled[:, self._passband])
        if len(doubtful := np.flatnonzero(~signal)):
            signal[doubtful] = kurtosis(cells[doubtful]) < CONSTANT_ENVELOPE
        return signal

    def are_simple(self, backgrounds: np.ndarray) -> np.ndarray:
        return (self.cell == CHANNEL_BINS) & (backgrounds.mean(axis=1) < 1.6 * _median_bin(backgrounds))

    def learn(self, background: np.ndarray) -> None:
        """Take the spectrum `background` as what is heard when nobody sends."""
        self.learnt, self.simple = True, bool(self.are_simple(background[None])[0])
        passing = _passband(background)
        self._passband = slice(None) if passing is None else np.flatnonzero(passing)
        typical = max(_median_bin(background[None, self._passband])[0], background.max() * 1e-7, TINY)
        self._filling = None if passing is None else np.float32(typical) * ~passing
        self._weights = typical / np.where(background > SPUR * typical, background, typical)
        self.floor = self.channels(self.levelled(background[None]))[0]

    def holds_signal(self, cells: np.ndarray, channel: int) -> bool:
        spectra = self.levelled(self.spectra(cells))
        return bool(self.unlike_noise(cells, spectra, self.channels(spectra)[:, channel]).any())

    def holds_carrier(self, cells: np.ndarray) -> bool:
        """Whether the strongest signal in `cells` that is not yet background is a plain carrier."""
        centre = self._strongest(self.levelled(self.spectra(cells)).mean(axis=0))
        return is_carrier(cells.ravel(), self.rate, centre)

    def learn_steady_part(self, cells: np.ndarray) -> None:
        self.learn(_quietest(self.spectra(cells)))

    def begin(self, cells: np.ndarray, sounding: np.ndarray) -> None:
        """Try to learn a first background, from cells that may be mostly or wholly burst."""
        self._silence_seen |= not sounding.all()
        if self._silence_seen:
            # Either padding around a recording, or a recording that has no noise between its bursts.
            noise = sounding & ~self._peaked(self.spectra(cells - cells.mean(axis=1, keepdims=True)))
            amid_noise = np.flatnonzero(noise[:-2] & noise[1:-1] & noise[2:]) + 1
            if len(amid_noise) >= 4:
                self.learn_steady_part(cells[amid_noise])
            return
        spectra = self.spectra(cells)
        background = _quietest(spectra)
        throughout = 2 * background.max() > spectra.mean(axis=0).max() and self._peaked(background[None])[0]
        if throughout and is_angle_modulated(cells[:256].ravel(), self.rate, self._strongest(background)):
            background[:] = min(lower_median(background), background.mean() / 30)
        self.learn(background)

    def _strongest(self, spectrum: np.ndarray) -> float:
        return (int(spectrum.argmax()) - self.cell // 2) * self.rate / self.cell

    def _peaked(self, spectra: np.ndarray) -> np.ndarray:
        return self.channels(spectra).max(axis=1) > PEAKED * _median_bin(spectra)


def _median_bin(spectra: np.ndarray) -> np.ndarray:
    return lower_median(spectra[:, :: max(spectra.shape[1] // 128, 1)])


def _passband(background: np.ndarray) -> np.ndarray | None:
    """The bins that hold noise, if the recording was filtered or upsampled so that many hold none."""
    ranked = np.sort(background)
    plateau, rest = ranked[-PASSBAND_BINS], ranked[len(ranked) // 4]
    passing = background > plateau / 10
    centred = passing[len(passing) // 2 - 2] and passing[len(passing) // 2 + 2]
    is_filtered = len(background) > CHANNEL_BINS and plateau > rest * STOP_BAND[0 if centred else 1]
    return passing if is_filtered else None


def _quietest(spectra: np.ndarray) -> np.ndarray:
    """The mean spectrum, with each channel taken over the cells where it is at its weakest."""
    pairs = (spectra[1:] + spectra[:-1]) / 2 if len(spectra) > 1 else spectra
    # A spur is there in every cell, and would hide the changes of weaker signals beside it.
    steady = pairs.min(axis=0)
    ceiling = max(100 * lower_median(steady), TINY)
    weights = ceiling / np.maximum(steady, ceiling)
    channels = pairs.reshape(len(pairs), -1, CHANNEL_BINS)
    levels = np.vecdot(channels, weights.reshape(-1, CHANNEL_BINS))
    quiet = (levels <= 3 * levels.min(axis=0)).astype(np.float32)
    return (np.einsum("tc,tcb->cb", quiet, channels) / quiet.sum(axis=0)[:, None]).ravel()
