"""Whether labelled data can support a fingerprint, or its labels follow something other than the hardware.

>>> report = audit(emitprint.load("captures").frames())
>>> report.verdict, report.conclusion
"""

from __future__ import annotations

from dataclasses import dataclass

from emitprint.audit.checks import Check
from emitprint.audit.conclusion import conclude
from emitprint.audit.sample import Sample
from emitprint.audit.shifts import check_shifts
from emitprint.audit.shortcuts import check_shortcuts
from emitprint.io.frames import Frames

__all__ = ["Audit", "Check", "audit"]


@dataclass(frozen=True)
class Audit:
    bursts: int  # those examined
    devices: int
    shortcuts: list[Check]  # how well level, receiver, day and payload each predict the label
    shifts: list[Check]  # how well the default recipe does on other bursts, files, receivers and days
    verdict: str  # confounded, weak, fragile, untested or supported
    conclusion: list[str]


def audit(frames: Frames) -> Audit:
    """Examine frames that have a `device`, and where known a `receiver`, a `day` and a `source`."""
    sample = Sample.of(frames)
    shortcuts, shifts = check_shortcuts(sample), check_shifts(sample)
    return Audit(len(sample.labels), len(sample.devices), shortcuts, shifts, *conclude(shortcuts, shifts))
