"""Who sends each packet, to which receiver and when."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.simulate import draws
from emitprint.simulate.hardware import ROOM_CELSIUS
from emitprint.simulate.protocols.protocol import Messages

Numbers = int | Iterable[int]  # a count, which stands for range(count), or the numbers themselves

MOST_PACKETS = 10_000_000
ADDRESS_LIFETIME = 10  # packets that a device sends under one random address


@dataclass(frozen=True)
class Traffic:
    """One packet a row."""

    seed: int
    take: int
    temperature: float | None
    device: np.ndarray
    receiver: np.ndarray
    day: np.ndarray
    number: np.ndarray  # of the packet within its cell
    identity: np.ndarray  # the device whose address and message the packet carries
    randomised: np.ndarray

    @classmethod
    def grid(
        cls,
        seed: int,
        take: int,
        temperature: float | None,
        axes: Mapping[str, Numbers],
        spoofers: Mapping[int, int] | None,
        randomising: Iterable[int],
    ) -> Traffic:
        """Every combination of `axes`: devices, receivers, days and packets, the last changing fastest."""
        chosen = [_numbers(axis) for axis in axes.values()]
        if np.prod([float(len(numbers)) for numbers in chosen]) > MOST_PACKETS:
            raise UsageError(f"one simulation holds at most {MOST_PACKETS:,} packets")
        for name, numbers in zip(axes, chosen, strict=True):
            if not numbers or min(numbers) < 0 or max(numbers) >= 2**31 or len(set(numbers)) < len(numbers):
                raise UsageError(f"{name} must be a count above 0, or distinct numbers from 0 to 2^31")
        if temperature is not None and not -40 <= temperature <= 125:
            raise UsageError(f"the temperature must lie between -40 and 125 Celsius, not {temperature:g}")
        device, receiver, day, number = (axis.ravel() for axis in np.meshgrid(*chosen, indexing="ij"))
        spoofers, randomising = spoofers or {}, list(randomising)
        if absent := {*spoofers, *randomising} - set(chosen[0]):
            raise UsageError(f"device {min(absent)} cannot spoof or randomise: it is not among the devices")
        identity = np.repeat([spoofers.get(own, own) for own in chosen[0]], len(device) // len(chosen[0]))
        randomised = np.isin(device, randomising)
        return cls(seed, take, temperature, device, receiver, day, number, identity, randomised)

    def __len__(self) -> int:
        return len(self.device)

    def __getitem__(self, rows: slice | np.ndarray) -> Traffic:
        columns = (self.device, self.receiver, self.day, self.number, self.identity, self.randomised)
        return Traffic(self.seed, self.take, self.temperature, *(column[rows] for column in columns))

    def generator(self, purpose: str) -> np.random.Generator:
        """Random numbers that no other traffic shares."""
        packets = draws.words(self.take, "traffic", self.device, self.receiver, self.day, self.number)
        return draws.generator(self.seed, purpose, int(packets.sum() >> np.uint64(1)))

    def celsius(self, device: np.ndarray) -> np.ndarray:
        """The day's temperature, the device's own place in it, and a slow swing from packet to packet."""
        weather = ROOM_CELSIUS + 2 * draws.normal(self.seed, "weather", self.day)
        place = draws.normal(self.seed, "place", device, self.day)
        swing = draws.complex_normal(self.seed, "swing", device, self.day, self.take)
        ambient = weather if self.temperature is None else self.temperature
        return ambient + 0.5 * place + (swing * np.exp(0.2j * self.number)).real

    def messages(self) -> Messages:
        # An odd multiplier keeps the addresses distinct in however few low bits a protocol takes.
        origin = draws.words(self.seed, "address")
        fixed = origin + self.identity.astype(np.uint64) * np.uint64(0x9E3779B97F4B)
        when = (self.identity, self.day, self.take)
        fleeting = draws.words(self.seed, "random address", *when, self.number // ADDRESS_LIFETIME)
        first_count = (draws.words(self.seed, "counter", *when) & np.uint64(4095)).astype(np.int64)
        return Messages(
            address=(np.where(self.randomised, fleeting, fixed) & np.uint64(2**48 - 1)).astype(np.int64),
            randomised=self.randomised,
            counter=first_count + self.number,
            celsius=self.celsius(self.identity),
            content=draws.words(self.seed, "content", *when, self.number),
        )


def _numbers(axis: Numbers) -> range | list[int]:
    if isinstance(axis, int | np.integer):
        return range(axis)
    return axis if isinstance(axis, range) else list(axis)


def device_name(number: int) -> str:
    return names("tx", np.array([number]))[0]


def names(prefix: str, numbers: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(numbers, return_inverse=True)
    return np.array([f"{prefix}{number:02d}" for number in distinct.tolist()], object)[which]
