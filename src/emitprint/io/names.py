"""What recorders write into file names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from emitprint.errors import UsageError
from emitprint.io.datatypes import CF32, Datatype
from emitprint.units import parse_hertz

# The first that matches is used. `frequency` and `rate` take an optional k, M or G.
_RECORDERS = [
    # gqrx
    r"gqrx_(?P<utc>\d{8}_\d{6})_(?P<frequency>\d+)_(?P<rate>\d+)_(?P<floats>fc)",
    # Universal Radio Hacker: _ is the decimal point, and a bandwidth may follow
    r"(?:-(?P<local>\d{8}(?:_\d{6}|\d{3})))?"
    r"-(?P<frequency>\d+(?:_\d{1,3})?[kmg]?)hz-(?P<rate>\d+(?:_\d{1,3})?[kmg]?)sps",
    # KiwiSDR
    r"(?P<utc>\d{8}T\d{6})Z_(?P<frequency>\d+)_",
    # The rtl_433 plugin for SDR#, whose date is in an order that depends on the locale
    r"_(?P<frequency>\d{5,})_(?P<rate>\d{4,})_\d\d?_\d\d?_\d{4} ",
    # SDR# and HDSDR
    r"(?P<utc>\d{8}_\d{6})Z_",
    # SDR++
    r"hz_(?P<clock>\d\d-\d\d-\d\d)_(?P<day>\d\d)-(?P<month>\d\d)-(?P<year>\d{4})",
    # rtl_433 captures numbered by Unix time
    r"^g(?P<unix>1\d{9})_",
]
_QUANTITY = re.compile(r"(?<![a-z\d])(?<!\d[.,])(\d+(?:[.,]\d+)?[kmg]?)(hz|sps)?(?![a-z\d])", re.I | re.A)
_AUDIO = re.compile(r"^audio_|_AF\.wav$", re.IGNORECASE)


@dataclass(frozen=True)
class NameFacts:
    sample_rate: float | None = None
    frequency: float | None = None
    timestamp: float | None = None
    datatype: Datatype | None = None


def read_name(name: str) -> NameFacts:
    matches = (re.search(pattern, name, re.IGNORECASE | re.ASCII) for pattern in _RECORDERS)
    fields = next((match.groupdict() for match in matches if match), {})
    stated = _quantities(name) | {field: text for field, text in fields.items() if text}
    return NameFacts(
        sample_rate=_hertz(stated.get("rate")),
        frequency=_hertz(stated.get("frequency")),
        timestamp=_timestamp(stated),
        datatype=CF32 if "floats" in stated else None,
    )


def is_named_as_audio(name: str) -> bool:
    """SDR++, SDR# and HDSDR save demodulated sound in stereo WAVs, which only their names tell from IQ."""
    return bool(_AUDIO.search(name))


def _quantities(name: str) -> dict[str, str]:
    """rtl_433's rule: a bare M is a frequency, a bare k a rate, and the last of each wins."""
    meanings = {"hz": "frequency", "m": "frequency", "sps": "rate", "k": "rate"}
    marked = (((unit or number[-1]).lower(), number) for number, unit in _QUANTITY.findall(name))
    return {meanings[mark]: number for mark, number in marked if mark in meanings}


def _hertz(text: str | None) -> float | None:
    try:
        return parse_hertz(re.sub("[_,]", ".", text or ""))
    except UsageError:
        return None


def _timestamp(stated: dict[str, str]) -> float | None:
    if "unix" in stated:
        return float(stated["unix"])
    if "clock" in stated:
        moment = stated["year"] + stated["month"] + stated["day"] + stated["clock"]
    else:
        moment = stated.get("utc") or stated.get("local", "")
    digits = re.sub(r"\D", "", moment)
    if not digits:
        return None
    clock = digits[8:].zfill(6)  # URH deletes every "_000", even from the time
    date = int(digits[:4]), int(digits[4:6]), int(digits[6:8])
    return unix_time(*date, int(clock[:2]), int(clock[2:4]), int(clock[4:]), utc="utc" in stated)


def unix_time(
    year: int, month: int, day: int, hour: int, minute: int, second: int, *, utc: bool
) -> float | None:
    """None for a date that does not exist. A time that is not UTC is taken as this computer's local time."""
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC if utc else None).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
