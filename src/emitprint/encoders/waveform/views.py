"""Ways to lay an aligned frame out as real numbers.

Neighbouring numbers lie close in frequency or in time, so that they tend to be noisy together.
"""

from __future__ import annotations

from typing import ClassVar

import msgspec
import numpy as np

from emitprint.encoders.model import Model
from emitprint.encoders.spectrogram import SHORTEST, spectrogram
from emitprint.encoders.waveform.alignment import Aligned
from emitprint.errors import UsageError
from emitprint.signals.dsp import fft, power

_WIDEST_SPECTRUM = 640  # samples; wider frames are folded
_MOST_BINS = 256
_FOLDS = 112
_PROFILE_STEPS = 144
_SPECTROGRAM_CELLS = 16  # along each axis


class Spectrum(msgspec.Struct, frozen=True, tag=True):
    """The waveform itself, by frequency."""

    name: ClassVar[str] = "waveform"
    bins: np.ndarray

    def vectors(self, aligned: Aligned) -> np.ndarray:
        spectra = np.fft.fft(aligned.iq, None, 1, "forward", np.empty(aligned.iq.shape, np.complex64))
        return spectra.take(self.bins, 1).view(np.float32)


class Folded(msgspec.Struct, frozen=True, tag=True):
    """A long waveform against the template, block by block; for chirps, that is dechirping."""

    name: ClassVar[str] = "waveform"
    edges: np.ndarray
    matched: np.ndarray
    probes: np.ndarray  # (width, 2): the template's mirror image and a plain carrier, which blocks would lose

    def vectors(self, aligned: Aligned) -> np.ndarray:
        blocks = np.add.reduceat(aligned.iq * self.matched, self.edges, axis=1)
        return np.hstack([blocks, aligned.iq @ self.probes]).view(np.float32)


class Profile(msgspec.Struct, frozen=True, tag=True):
    """Envelope and instantaneous frequency, which stay comparable where the phase does not."""

    name: ClassVar[str] = "profile"
    edges: np.ndarray
    usual_turn: np.ndarray

    def vectors(self, aligned: Aligned) -> np.ndarray:
        turn = _turns(aligned) * self.usual_turn
        pairs = np.empty(turn.shape, np.complex64)
        pairs.real = np.abs(aligned.iq[:, :-1]) / np.sqrt(1 + aligned.misfit[:, None])
        pairs.imag = turn.imag / (np.abs(turn) + 0.1)
        if len(self.edges) < pairs.shape[1]:
            pairs = np.add.reduceat(pairs, self.edges, axis=1)
        return pairs.view(np.float32)


class Spectrogram(msgspec.Struct, frozen=True, tag=True):
    """The channel-independent spectrogram, averaged over a coarse grid."""

    name: ClassVar[str] = "spectrogram"

    def vectors(self, aligned: Aligned) -> np.ndarray:
        image = spectrogram(aligned.iq)
        for axis in (1, 2):
            image = np.add.reduceat(image, _even_edges(image.shape[axis], _SPECTROGRAM_CELLS), axis=axis)
        return image.reshape(len(image), image.shape[1] * image.shape[2])


class Learned(msgspec.Struct, frozen=True, tag=True):
    """A trained network's embedding of the frames as they came."""

    name: ClassVar[str] = "model"
    model: Model
    size: int


View = Spectrum | Folded | Profile | Spectrogram | Learned


def waveform_view(template: np.ndarray, sample: Aligned) -> Spectrum | Folded:
    width = len(template)
    if width <= _WIDEST_SPECTRUM:
        varying = power(fft(sample.iq - template)).mean(axis=0)
        filled = varying >= 0.05 * np.median(varying)  # what a filter has emptied holds only rounding errors
        merit = power(fft(template)) + varying
        merit = np.convolve(np.tile(merit, 3), np.ones(9), "same")[width:-width] * filled
        bins = np.argsort(-merit)[: min(filled.sum(), _MOST_BINS)]
        return Spectrum(bins[np.argsort(np.fft.fftfreq(width)[bins])])
    # Blocks are short at turn-on.
    onset = np.argmax(power(template) > 0.1)
    early = onset + np.geomspace(1, width / _FOLDS * 2, 20).astype(int)
    edges = np.union1d(_even_edges(width, _FOLDS), early[early < width])
    sizes = np.diff(edges, append=width)
    matched = template.conj() / np.sqrt(np.add.reduceat(power(template), edges) + 1e-6).repeat(sizes)
    probes = np.column_stack([template, np.ones(width)]) / np.sqrt(width)
    return Folded(edges, matched.astype(np.complex64), probes.astype(np.complex64))


def profile_view(sample: Aligned) -> Profile:
    usual = np.exp(-1j * np.angle(_turns(sample).mean(axis=0))).astype(np.complex64)
    return Profile(_even_edges(len(usual), _PROFILE_STEPS), usual)


def spectrogram_view(width: int) -> Spectrogram:
    if width < SHORTEST:
        raise UsageError(f"a spectrogram needs frames of {SHORTEST} samples, and these have {width}")
    return Spectrogram()


def changes(view: View, template: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """How the view of `template` moves when each row of `shapes` is added to it."""
    if isinstance(view, Learned):
        return np.zeros((0, view.size), np.float32)
    iq = np.vstack([template, template + shapes]).astype(np.complex64)
    nothing = np.zeros(len(iq), np.float32)
    vectors = view.vectors(Aligned(iq, nothing, nothing))
    return vectors[1:] - vectors[0]


def _turns(aligned: Aligned) -> np.ndarray:
    return aligned.iq[:, 1:] * aligned.iq[:, :-1].conj() * (1 / (1 + aligned.misfit[:, None]))


def _even_edges(size: int, blocks: int) -> np.ndarray:
    return np.unique(np.arange(blocks) * size // blocks)
