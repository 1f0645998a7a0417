"""Removes each frame's own multipath and timing error, measured against the template."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.signals.dsp import fft, ifft, power

_REACH = 10  # taps either side of the template's own timing
_FADE_FLOOR = 0.02  # of the mean gain: deeper fades are not restored, since only noise is left there
_RIDGE = 1e-3


@dataclass(frozen=True)
class Equaliser:
    echoes: np.ndarray  # (taps, width): the template at each delay
    estimator: np.ndarray  # (width, taps): from a frame to its least-squares taps
    transform: np.ndarray  # (taps, bins): from taps to their frequency response

    @classmethod
    def of(cls, template: np.ndarray, common: slice) -> Equaliser:
        """Taps are measured on the samples in `common`."""
        width = len(template)
        reach = min(_REACH, max(len(template[common]) // 24, 1))
        delays = np.arange(-reach, reach + 1)
        echoes = np.pad(template, reach)[np.arange(width) + reach - delays[:, None]]
        used = np.zeros_like(echoes)
        used[:, common] = echoes[:, common]
        used[:, width - reach // 2 :] = 0  # an early echo there comes from beyond the template's end
        gram = used @ used.conj().T
        estimator = np.linalg.solve(gram + _RIDGE * gram[reach, reach] * np.eye(len(gram)), used).conj().T
        bins = -(-(width + 2 * reach) // 32) * 32
        transform = np.exp(-2j * np.pi * np.outer(delays, np.fft.fftfreq(bins)))
        return cls(*(np.ascontiguousarray(part, np.complex64) for part in (echoes, estimator, transform)))

    def unexplained(self, iq: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What no filtering of the template accounts for, and each row's frequency response."""
        taps = iq @ self.estimator
        return iq - taps @ self.echoes, taps @ self.transform

    def equalised(self, iq: np.ndarray) -> np.ndarray:
        """The rows as the template's own channel would have delivered them."""
        rest, response = self.unexplained(iq)
        gain = power(response)
        gain += _FADE_FLOOR * gain.mean(axis=1, keepdims=True) + 1e-30
        spectra = fft(rest, response.shape[1])
        spectra *= np.conjugate(response, out=response)
        spectra *= np.reciprocal(gain, out=gain)
        return ifft(spectra)[:, : iq.shape[1]] + self.echoes[len(self.echoes) // 2]

    def average_channel(self, template: np.ndarray, iq: np.ndarray) -> np.ndarray:
        """`template`, filtered so that the channels of the rows are flat on average."""
        gain = power(self.unexplained(iq)[1])
        typical = np.sqrt((gain / (gain.mean(axis=1, keepdims=True) + 1e-30)).mean(axis=0))
        return ifft(fft(template, len(typical)) * typical)[: len(template)]
