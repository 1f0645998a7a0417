"""The channel-independent spectrogram of Shen et al. (IEEE TIFS, 2022)."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emitprint.signals.dsp import unit_power

SHORTEST = 24  # samples that give two columns


def spectrogram_grid(width: int) -> tuple[int, int, int]:
    """Window, hop and rows kept. The first is Shen's; the others fit frames too short for it."""
    if width >= 1024:
        return 256, 128, 102
    return (64, 8, 42) if width >= 128 else (16, 4, 16)


def spectrogram(iq: np.ndarray) -> np.ndarray:
    """log10 of each short-time power spectrum over the one before: (rows, frequencies, times), float32.

    A channel that holds still for two windows cancels. 8192 samples give 102 x 62, and 256 give 42 x 24.
    """
    from scipy.fft import fft

    window, hop, kept = spectrogram_grid(iq.shape[1])
    central = np.arange(kept) - kept // 2
    spectra = fft(sliding_window_view(unit_power(iq), window, axis=1)[:, ::hop])[..., central]
    levels = np.log10(spectra.real**2 + spectra.imag**2 + 1e-12)
    return np.ascontiguousarray(np.diff(levels, axis=1).transpose(0, 2, 1))
