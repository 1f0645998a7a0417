"""Rates and frequencies as people type and read them."""

from __future__ import annotations

import math
import re

from emitprint.errors import UsageError

_PREFIXES = {"g": 1e9, "m": 1e6, "k": 1e3, "": 1.0}
_QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([kmg]?)(?:hz|sps|s/s)?\s*", re.IGNORECASE)


def parse_hertz(text: str | float) -> float:
    """Read `250k`, `2.4M`, `2e6` or `433.92 MHz`."""
    match = _QUANTITY.fullmatch(str(text))
    hertz = float(match[1]) * _PREFIXES[match[2].lower()] if match else math.nan
    if not 0 < hertz < math.inf:
        raise UsageError(f"{text!r} is not a rate or frequency; write it like 250k, 2.4M or 2e6")
    return round(hertz, 6)


def format_hertz(hertz: float, unit: str = "Hz") -> str:
    """Write 433920000 as `433.92 MHz`."""
    for prefix, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(hertz) >= scale:
            return f"{hertz / scale:.9g} {prefix}{unit}"
    return f"{hertz:.9g} {unit}"
