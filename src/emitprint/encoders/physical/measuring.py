"""One burst's physical features, with the error of each measurement."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical import keying, shapes
from emitprint.encoders.physical.features import Modulation
from emitprint.encoders.physical.keying import Runs, Tones, upper_median
from emitprint.encoders.physical.timing import Estimate, average, keying_period, shortest_class
from emitprint.encoders.physical.unkeyed import unkeyed_features

_SHORTEST_BURST = 32
_FEWEST_PULSES = 3
_SHAPED_PULSE = 24  # samples; a shorter pulse is all edge
_EDGE_SECONDS = 4e-6
_LEAD_SECONDS = 0.3e-3

Estimates = dict[str, Estimate]


def measure_burst(samples: np.ndarray, rate: float) -> tuple[Modulation, Estimates]:
    """The burst's modulation, and the features it has, in their units; the carrier is counted from 0 Hz."""
    peak = float(np.abs(samples.view(np.float32)).max(initial=0))
    if len(samples) < _SHORTEST_BURST or not 1e-30 < peak < math.inf:
        return Modulation.NONE, {}
    samples = _without_dc(samples * np.float32(1 / peak), rate)
    clean = keying.denoised(samples)
    on = keying.pulses(np.abs(clean))
    if not len(on.starts):
        return Modulation.NONE, {}
    if tones := keying.tones(clean, on):
        return Modulation.FSK, _frequency_keyed(samples, tones, rate)
    whole = on.where((on.starts > 0) & (on.ends < len(samples) - 1))
    if len(whole.starts) >= _FEWEST_PULSES and (found := _on_off_keyed(samples, whole, rate)):
        return Modulation.OOK, found
    active = samples[max(int(on.starts[0]), 0) : int(on.ends[-1]) + 1]
    if len(active) < _SHORTEST_BURST:
        return Modulation.NONE, {}
    return Modulation.OTHER, unkeyed_features(active, rate)


def _without_dc(samples: np.ndarray, rate: float) -> np.ndarray:
    """Remove the receiver's DC offset, if the row begins with a quiet stretch that shows one."""
    lead = samples[: max(min(int(_LEAD_SECONDS * rate), len(samples) // 16), 1)]
    offset = lead.sum() / len(lead)
    steady, power = abs(offset) ** 2, np.vdot(lead, lead).real / len(lead)
    if steady < (power - steady) * max(16 / len(lead), 0.25):
        return samples
    # Were the stretch a tone near 0 Hz, nothing later would be much louder.
    loud = np.quantile(np.abs(samples[:: len(samples) // 512 | 1]), 0.97)
    return samples - offset if loud**2 > 2.5 * power else samples


def _on_off_keyed(samples: np.ndarray, on: Runs, rate: float) -> Estimates:
    hertz = rate / (2 * math.pi)
    short = shortest_class(on.widths)
    width = upper_median(on.widths[short])
    if width < 4:
        return {}
    # Every pulse is read over the length of the shortest, so that the mix of long and short does not count.
    starts = on.starts[on.widths > 0.8 * width]
    runs = shapes.windows(samples, starts + width / 8, int(width * 3 / 4))
    frequency, chirp = shapes.sweep(runs, shapes.rough_frequency(runs))
    carrier = average(frequency)
    clipped = shapes.is_clipped(runs)
    if math.isnan(carrier.value) or _is_noise(frequency, runs, on.widths / width, clipped):
        return {}
    if _flips(samples, on, width, carrier.value):
        return {}
    period = keying_period(on.starts)
    # Clipping hides the true amplitude, so the half-way points slide down the edges.
    blur = math.hypot(1, _EDGE_SECONDS * rate) if clipped else 0.2
    settling = shapes.settling(shapes.windows(samples, starts + 0.5, int(width)), carrier.value)
    found = {
        "carrier": Estimate(_wrapped(carrier.value), carrier.error).scaled(hertz),
        "keying rate": period.scaled(rate / period.value**2),
        "pulse width": _width(on.widths[short]).widened(blur).scaled(100 / period.value),
        "pulse chirp": average(chirp).scaled(hertz),
        "burst chirp": shapes.trend(starts, frequency).scaled(hertz * rate / 1e3),
        "turn-on phase": settling.scaled(180 / math.pi),
    }
    if not clipped and width >= _SHAPED_PULSE:
        reach = int(min(width, upper_median(on.starts[1:] - on.ends[:-1])) / 4)
        found["droop"] = shapes.droop(runs).scaled(100)
        if reach >= 4:
            for name, edges in (("rise time", on.starts), ("fall time", on.ends)):
                edge = shapes.edge_time(samples, edges, reach, carrier.value, edges is on.starts)
                found[name] = edge.widened(0.3).scaled(1e6 / rate)
    return found


def _is_noise(frequency: np.ndarray, runs: np.ndarray, relative_widths: np.ndarray, clipped: bool) -> bool:
    """Peaks of noise differ from one to the next in frequency, height and width, as keyed pulses do not."""
    envelope = np.abs(runs)
    height = envelope.sum(axis=1)
    wobble = upper_median(np.abs(frequency[1:] - frequency[:-1])) * runs.shape[1]
    flicker = upper_median(np.abs(height[1:] - height[:-1])) / upper_median(height)
    hiss = float(np.abs(envelope[:, 1:] - envelope[:, :-1]).sum() / height.sum())
    misfit = np.abs(np.log(relative_widths))
    ragged = np.count_nonzero(misfit < 0.12) < 0.5 * np.count_nonzero(misfit < 0.36)
    # A clipped tone near 0 Hz is as high as its phase makes it, by up to a factor of 1.4.
    steady = 0.25 if clipped and not ragged else 0.08
    return wobble > 2 or flicker > steady + (0 if ragged else 2 * hiss / math.sqrt(runs.shape[1]))


def _flips(samples: np.ndarray, on: Runs, width: float, carrier: float) -> bool:
    """Whether the gaps are only the dips of phase keying, across which the carrier changes sign."""
    before, after = on.ends[:-1].astype(np.intp), on.starts[1:].astype(np.intp) + 1
    turns = np.angle(samples[after] * samples[before].conj()) - carrier * (after - before)
    return upper_median(after - before) < 1.5 * width + 2 and np.cos(turns).mean() < -0.7


class _Tone(NamedTuple):
    frequency: Estimate
    width: Estimate
    chirp: Estimate
    times: np.ndarray
    wander: np.ndarray  # each run's frequency less the tone's


def _frequency_keyed(samples: np.ndarray, tones: Tones, rate: float) -> Estimates:
    hertz = rate / (2 * math.pi)
    period = keying_period(tones.upper.starts, synchronous=True)
    upper = _tone(samples, tones.upper, tones.upper_frequency)
    lower = _tone(samples, tones.lower, tones.lower_frequency)
    high, low = _wrapped(upper.frequency.value), _wrapped(lower.frequency.value)
    error = math.hypot(upper.frequency.error, lower.frequency.error) / 2
    wander = shapes.trend(np.append(upper.times, lower.times), np.append(upper.wander, lower.wander))
    bias = _half_difference(upper.width, lower.width)
    return {
        "carrier": Estimate((high + low) / 2, error).scaled(hertz),
        "deviation": Estimate(abs(high - low) / 2, error).scaled(hertz),
        "keying rate": period.scaled(rate / period.value**2),
        "mark bias": bias.widened(tones.blur / 10).scaled(100 / period.value),
        "tone settling": _half_difference(upper.chirp, lower.chirp).scaled(hertz),
        "burst chirp": wander.scaled(hertz * rate / 1e3),
    }


def _tone(samples: np.ndarray, runs: Runs, rough: float) -> _Tone:
    lone = runs.where(shortest_class(runs.widths))  # a filtered modulator swings further in longer runs
    if len(lone.starts) < 3:
        lone = runs
    span = 3 * max(round(upper_median(lone.widths) / 4), 1)
    frequency, chirp = shapes.sweep(
        shapes.windows(samples, (lone.starts + lone.ends - span + 1) / 2, span), rough
    )
    level = average(frequency)
    return _Tone(level, _width(lone.widths), average(chirp), lone.starts, frequency - level.value)


def _width(widths: np.ndarray) -> Estimate:
    """Noise that makes edges jitter also biases them, and no averaging removes that."""
    mean = average(widths)
    return mean.widened(mean.error * math.sqrt(len(widths)) / 2)


def _wrapped(frequency: float) -> float:
    return (frequency + math.pi) % (2 * math.pi) - math.pi


def _half_difference(first: Estimate, second: Estimate) -> Estimate:
    return Estimate((first.value - second.value) / 2, math.hypot(first.error, second.error) / 2)
