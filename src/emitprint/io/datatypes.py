"""Sample formats, and the one decoder that files and live sources share."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError

# File extensions, which `--format` accepts too. URH's count the bits of an I/Q pair.
_ALIASES = {
    "cu8": "cu8 data complex16u uc8",
    "ci8": "cs8 complex16s sc8 c8",
    "ci16_le": "cs16 complex32s sc16 c16",
    "cu16_le": "cu16 complex32u",
    "ci32_le": "cs32 sc32",
    "cf32_le": "cf32 cfile complex fc32",
    "cf64_le": "cf64 fc64",
}
_NAME_OF_ALIAS = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_SIGMF_GRAMMAR = re.compile(r"c(f32|f64|[iu]8|[iu]16|i24|[iu]32)(_le|_be)?")


@dataclass(frozen=True)
class Datatype:
    """How one complex sample is stored: I then Q."""

    kind: str  # f, i or u
    bits: int  # of each component
    big_endian: bool = False

    @property
    def name(self) -> str:
        """As SigMF spells it."""
        return f"c{self.kind}{self.bits}" + ("" if self.bits == 8 else "_be" if self.big_endian else "_le")

    @property
    def size(self) -> int:
        """Bytes a sample."""
        return self.bits // 4

    def decode(self, stored: bytes | bytearray | memoryview | np.ndarray) -> np.ndarray:
        """Whole samples' bytes to a new complex64 array of full scale 1."""
        if self.bits == 24:
            return Datatype("i", 32, self.big_endian).decode(self._widened(np.frombuffer(stored, np.uint8)))
        parts = np.frombuffer(stored, self._component).astype(self._component.newbyteorder("="), copy=False)
        if self.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                return parts.astype(np.float32).view(np.complex64)
        if self.kind == "u":
            # Flipping the top bit subtracts the midpoint, in the narrow type where that is cheapest.
            parts = (parts ^ (1 << self.bits - 1)).view(f"i{self.bits // 8}")
        samples = parts.astype(np.float32)
        samples *= np.float32(2.0 ** (1 - self.bits))
        return samples.view(np.complex64)

    def encode(self, samples: np.ndarray) -> bytes:
        """Undo `decode`. An integer type rounds, and clips at full scale."""
        if self.bits == 24:
            raise UsageError("24-bit samples can be read but not written; use ci32_le")
        if self.kind == "f":
            complex_type = np.dtype(f"{self._component.byteorder}c{self.size}")
            return np.asarray(samples, complex_type).tobytes()
        half = 2.0 ** (self.bits - 1)
        parts = np.ascontiguousarray(samples, np.complex64).view(np.float32)
        counts = np.rint(np.nan_to_num(parts).clip(-1, 1).astype(np.float64) * half).clip(max=half - 1)
        return (counts + half * (self.kind == "u")).astype(self._component).tobytes()

    @property
    def _component(self) -> np.dtype:
        return np.dtype(f"{'>' if self.big_endian else '<'}{self.kind}{self.bits // 8}")

    def _widened(self, stored: np.ndarray) -> np.ndarray:
        return np.pad(stored.reshape(-1, 3), ((0, 0), (0, 1) if self.big_endian else (1, 0)))


CU8 = Datatype("u", 8)
CF32 = Datatype("f", 32)


def find_datatype(text: str) -> Datatype | None:
    """The datatype of a SigMF name, an alias or a file extension."""
    name = text.strip().lower().removeprefix(".")
    match = _SIGMF_GRAMMAR.fullmatch(_NAME_OF_ALIAS.get(name, name))
    if match is None:
        return None
    bits = int(match[1][1:])
    return Datatype(match[1][0], bits, big_endian=match[2] == "_be" and bits > 8)


def parse_datatype(text: str) -> Datatype:
    """Like `find_datatype`, for what a user typed."""
    if datatype := find_datatype(text):
        return datatype
    raise UsageError(f"{text!r} is not a sample format; use cu8, cs8, cs16, cf32 or a complex SigMF datatype")
