"""What the user says about the input, and which holds where the user, metadata and name all speak."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

from emitprint.errors import InputError
from emitprint.io.datatypes import Datatype, parse_datatype
from emitprint.io.sources import Overrides

KINDS = ("wav", "frames", "wisig", "wisig-raw", "shen")
LOWEST_RATE, HIGHEST_RATE = 1.0, 1e12


@dataclass(frozen=True)
class Choices:
    """`Overrides` with its format parsed: a sample format, a kind of file, a channel, or several of those."""

    sample_rate: float | None = None
    frequency: float | None = None
    datatype: Datatype | None = None
    kind: str | None = None
    channel: int | None = None  # from 0

    @classmethod
    def of(cls, overrides: Overrides) -> Choices:
        datatype = kind = channel = None
        for word in re.findall(r"[^\s,]+", (overrides.format or "").lower()):
            if word in KINDS:
                kind = word
            elif match := re.fullmatch(r"channel([1-9][0-9]?)", word):
                channel = int(match[1]) - 1
            else:
                datatype = parse_datatype(word)
        return cls(overrides.sample_rate, overrides.frequency, datatype, kind, channel)


def require_rate(source: str | Path, *candidates: float | None, advice: str = "") -> float:
    """The first rate that is stated."""
    for rate in candidates:
        if rate is not None:
            if not LOWEST_RATE <= rate <= HIGHEST_RATE:
                raise InputError(source, f"{rate:g} is not a sample rate; give the right one with --rate")
            return float(rate)
    raise InputError(source, f"the sample rate is not stated; give it with --rate{advice}")


def first_stated(*candidates: float | None) -> float | None:
    return next((float(value) for value in candidates if value is not None and math.isfinite(value)), None)
