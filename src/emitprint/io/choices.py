"""What `--format` can say: a sample format, a kind of file, or a channel."""

from __future__ import annotations

import re
from dataclasses import dataclass

from emitprint.io.datatypes import Datatype, parse_datatype
from emitprint.io.sources import Overrides

KINDS = ("wav", "frames", "wisig", "wisig-raw", "shen")


@dataclass(frozen=True)
class Choices:
    """`Overrides` with its format parsed."""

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
