"""How the library's results read in a table."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from emitprint.cli.output import Columns

if TYPE_CHECKING:
    from emitprint.recipes.recipe import Deviation

_FEATURES_EXPLAINED = 3


def attributes(*names: str) -> Columns:
    return {name: attrgetter(name) for name in names}


def deviation_text(deviation: Deviation | None) -> str | None:
    if deviation is None:
        return None
    amount = "" if deviation.amount is None else f"{deviation.amount:+.4g} {deviation.unit}".rstrip() + " "
    return f"{deviation.feature} {amount}({abs(deviation.sigmas):.1f} sd)"


def explanation_text(deviations: Sequence[Deviation] | None) -> str | None:
    return "; ".join(filter(None, map(deviation_text, (deviations or ())[:_FEATURES_EXPLAINED]))) or None


_PLACE = attributes("source", "part", "index", "time")
_LEVEL = {"snr_db": lambda burst: None if burst.snr_db is None else round(burst.snr_db)}

DETECTION_COLUMNS = {**_PLACE, **attributes("start", "length"), **_LEVEL, **attributes("claimed", "reason")}
VERDICT_COLUMNS = {
    **_PLACE,
    **_LEVEL,
    **attributes("verdict", "device", "nearest", "score", "claimed", "alert", "reason"),
    "furthest features": lambda verdict: explanation_text(verdict.explanation),
}
