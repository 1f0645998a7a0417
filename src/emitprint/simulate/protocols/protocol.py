"""What the simulator needs to know about one kind of signal."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from emitprint.signals.dsp import phasors
from emitprint.simulate import draws
from emitprint.simulate.hardware import Spread, Traits


@dataclass(frozen=True)
class Messages:
    """What packets say, one a row. Equal rows give equal bits, whichever hardware sends them."""

    address: np.ndarray  # 48 bits, of which a protocol takes the lowest that it needs
    randomised: np.ndarray
    counter: np.ndarray
    celsius: np.ndarray
    content: np.ndarray  # seeds the rest of the payload

    def __len__(self) -> int:
        return len(self.address)

    def payload(self, count: int) -> np.ndarray:
        return draws.words(0, "payload", self.content[:, None], np.arange(count)).astype(np.uint8)


@dataclass(frozen=True)
class Opening:
    """The stretch that a front end cuts from a packet."""

    lead: float  # seconds before the first symbol
    seconds: float
    band: tuple[float, float] = (math.inf, math.inf)  # Hz: flat to, closed from
    filled: float = math.inf  # seconds after which it is left silent


class Protocol(ABC):
    """A subclass is a dataclass of the options in a spec such as `ook:code=ppm`.

    Times are in seconds on the transmitter's own clock, from the start of the first symbol.
    """

    front_end: str
    frequency: float
    sample_rate: float  # of the receiver, unless the site says otherwise
    opening: Opening | None = None  # None where the frame is the whole burst
    band: float  # the least sample rate that holds the signal
    render_rate: float  # the least rate that holds its edges and distortion too
    lead: float  # how long before the first symbol the amplifier starts
    gap: float  # the least silence between packets
    make: dict[str, Spread]
    one_crystal = True  # whether the symbol clock shares the carrier's error
    loop_bandwidth = 100e3  # of the synthesiser, which sets how fast phase noise moves
    delay_spread = 50e-9
    direct_share = 0.8  # of the received power, the rest being echoes
    adc_bits = 12

    @abstractmethod
    def claimed(self, messages: Messages) -> list[str]:
        """The addresses, written as the front end writes them."""

    @abstractmethod
    def durations(self, messages: Messages) -> np.ndarray: ...

    @abstractmethod
    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        """The modulator's complex64 output at each `time` (rows, samples), with unit power while on."""

    def lateness(self, traits: Traits) -> np.ndarray | float:
        """How long after its first symbol's start the front end places a packet."""
        return 0.0

    def keying(self, messages: Messages, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The time since the amplifier last started, and since that pulse ended (negative until then)."""
        return time + self.lead, time - self.durations(messages)[:, None]


def octets(values: np.ndarray, count: int) -> np.ndarray:
    """The lowest `count` bytes of each value, most significant first."""
    return (values.astype(np.int64)[:, None] >> 8 * np.arange(count)[::-1]).astype(np.uint8)


def fields(*parts: np.ndarray | bytes) -> np.ndarray:
    """Join (rows, n) arrays, and bytes that every row shares, side by side."""
    arrays = [np.frombuffer(part, np.uint8)[None] if isinstance(part, bytes) else part for part in parts]
    rows = max(len(array) for array in arrays)
    return np.hstack([np.broadcast_to(array, (rows, array.shape[1])) for array in arrays])


def pick(values: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Each row's `values` at its `position`s, which are clamped to the row."""
    width = values.shape[1]
    return values.ravel()[np.clip(position, 0, width - 1) + width * np.arange(len(values))[:, None]]


def pulse_keying(chips: np.ndarray, chip_rate: float, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Protocol.keying` for on-off `chips`, of which the first is on."""
    on = np.pad(chips.astype(bool), ((0, 0), (1, 1)))
    number = np.arange(on.shape[1] - 1)
    began = np.maximum.accumulate(np.where(on[:, 1:] & ~on[:, :-1], number, 0), axis=1)
    next_off = np.minimum.accumulate(np.where(on[:, 1:], number[-1], number)[:, ::-1], axis=1)[:, ::-1]
    chip = (time * chip_rate).astype(np.intp)
    return time - pick(began / chip_rate, chip), time - pick(pick(next_off, began) / chip_rate, chip)


def shift_keying(bits: np.ndarray, position: np.ndarray, index: np.ndarray, blur: np.ndarray) -> np.ndarray:
    """Frequency-shift keying at `position` (in symbols), with the carrier unmodulated before and after.

    `index` is the modulation index, and `blur` the standard deviation of a Gaussian filter, in symbols.
    """
    from scipy.special import ndtr

    tones = np.pad(2 * bits.astype(np.float32) - 1, ((0, 0), (1, 1)))
    steps = np.pad(np.diff(tones), ((0, 0), (1, 1)))
    symbol = np.floor(position).astype(np.intp) + 1
    within = (position + 1 - symbol).astype(np.float32)
    travelled = pick(np.cumsum(tones, axis=1) - tones, symbol) + pick(tones, symbol) * within
    for step, distance in ((pick(steps, symbol), within), (pick(steps, symbol + 1), 1 - within)):
        # The filter rounds each corner of the phase by the second integral of its bell.
        sigmas = np.minimum(distance / np.float32(blur), 6)
        rounding = np.exp(-(sigmas**2) / 2) / np.float32(np.sqrt(2 * np.pi)) - sigmas * ndtr(-sigmas)
        travelled += step * np.float32(blur) * rounding
    return phasors(travelled * (index / 2))
