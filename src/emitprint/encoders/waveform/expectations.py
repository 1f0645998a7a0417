"""How aligned frames are expected to differ between devices, between frames and between paths."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emitprint.encoders.waveform.alignment import Aligner
from emitprint.encoders.waveform.flaws import flaws, nuisances
from emitprint.signals.dsp import ifft, resample

_DELAY_SPREAD = 200e-9
_DELAY_SAMPLES = 0.3  # where the rate is not known
_ECHO_DELAYS = np.array([0.5, 1, 2, 4, 8])  # in delay spreads
_ECHO_LEVEL = 1.0  # beside the direct path, as when that has faded
_IN_LINE_OF_SIGHT: dict[str | None, float] = {"adsb": 0.05}  # an aircraft's direct path does not fade
_TURN = 0.1  # radians
_INDOOR_TAPS = 0.55 * np.exp(-np.arange(6) / 2.5)  # beside a direct path of 1, at 20 MS/s
_CHANNELS = 300
_CHANNEL_SHAPES = 64


class Expectations(NamedTuple):
    """Changes to the template, (shapes, width), each of its usual size."""

    flaws: dict[str, np.ndarray]
    nuisances: np.ndarray
    paths: np.ndarray


def expectations(aligner: Aligner, sample_rate: float, signal: str | None = None) -> Expectations:
    template = aligner.template
    if aligner.equaliser:
        found = _passed_through(aligner.equaliser.equalised, template)
        return Expectations(found, nuisances(template), np.zeros((0, len(template))))
    if aligner.is_wideband and (equalised := _equalised_wifi(template, aligner.ladder[0].lag)):
        return equalised
    delays = _ECHO_DELAYS * (_DELAY_SPREAD * sample_rate if sample_rate > 1 else _DELAY_SAMPLES)
    size = len(template) + 64
    later = np.fft.ifft(
        np.fft.fft(template, size) * np.exp(-2j * np.pi * np.outer(delays, np.fft.fftfreq(size)))
    )
    echoes = later[:, : len(template)]
    echoes -= np.outer(echoes @ template.conj() / np.vdot(template, template), template)  # gain is removed
    echoes *= _IN_LINE_OF_SIGHT.get(signal, _ECHO_LEVEL) / np.sqrt(_ECHO_DELAYS)[:, None]
    # Echoes also mislead the estimate of the offset, which leaves the row slowly turning.
    turning = 1j * template * np.linspace(-_TURN, _TURN, len(template))
    return Expectations(flaws(template), nuisances(template), np.vstack([echoes, 1j * echoes, turning]))


def _passed_through(receive: Callable[[np.ndarray], np.ndarray], sent: np.ndarray) -> dict[str, np.ndarray]:
    """An equaliser takes part of each flaw for the channel, and leaves the rest."""
    found = {}
    for name, shapes in flaws(sent).items():
        received = receive(np.vstack([sent, sent + shapes]).astype(np.complex64))
        found[name] = received[1:] - received[0]
    return found


def _equalised_wifi(template: np.ndarray, period: int) -> Expectations | None:
    """What WiSig's equaliser leaves of flaws and of indoor channels, if the template is its output."""
    from emitprint.signals.wifi.preamble import LONG, PREAMBLE, SHORT, equalise

    def receive(preambles: np.ndarray) -> np.ndarray:
        spaced = np.pad(equalise(preambles.astype(np.complex64)), ((0, 0), (0, len(template) // 16 * 16)))
        frames = resample(spaced.ravel(), 16, period).reshape(len(spaced), -1)[:, : len(template)]
        return frames / (frames @ template.conj() / np.vdot(template, template))[:, None]

    ideal = np.concatenate([np.tile(ifft(SHORT), 3)[:160], np.tile(ifft(LONG), 3)[32:]])
    ideal /= ideal.std()
    if not np.linalg.norm(receive(ideal[None])[0] - template) < 0.5 * np.linalg.norm(template):
        return None
    rng, size = np.random.default_rng(0), PREAMBLE + 64
    taps, noise = (rng.normal(size=(_CHANNELS, count, 2)) @ [1, 1j] / np.sqrt(2) for count in (6, PREAMBLE))
    timing = np.exp(2j * np.pi * rng.uniform(-0.5, 0.5, (_CHANNELS, 1)) * np.fft.fftfreq(size))
    response = (1 + np.fft.fft(taps * _INDOOR_TAPS, size)) * timing
    heard = receive(np.fft.ifft(np.fft.fft(ideal, size) * response)[:, :PREAMBLE] + 0.06 * noise)
    changes = (heard - heard.mean(axis=0)).astype(np.complex64).view(np.float32) / np.float32(_CHANNELS**0.5)
    commonest = np.linalg.eigh(changes @ changes.T)[1][:, -_CHANNEL_SHAPES:]
    paths = (commonest.T @ changes).view(np.complex64)
    return Expectations(_passed_through(receive, ideal), nuisances(template), paths)
