"""The main job on a simulated site, with the outcome set against the truth."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emitprint.inputs import load
from emitprint.judging.addresses import SPOOF
from emitprint.judging.verdicts import UNKNOWN
from emitprint.registry import Registry
from emitprint.simulate import Site
from emitprint.simulate.traffic import device_name

SIGNAL = "ble"
SNR_DB = 20
ENROLLED, STRANGERS = 6, 2
SPOOFER, VICTIM = ENROLLED + STRANGERS, 0
ENROLMENT_PACKETS = 60
PACKETS = 30


@dataclass(frozen=True)
class Tally:
    """What became of the packets that one true device sent after the enrolment."""

    device: str
    role: str  # enrolled, stranger or spoofer
    sent: int
    found: int
    right: int  # accepted under its own name
    wrong: int  # accepted under another's
    unknown: int
    spoof_alerts: int
    discovered_as: str | None  # the new device that most of its next packets match
    matched: int  # how many of them do


@dataclass(frozen=True)
class Outcome:
    enrolment_sent: int
    enrolment_found: int
    tallies: list[Tally]
    discovered: list[str]
    victim: str
    stolen_address: str


def run_demo(folder: Path, seed: int) -> Outcome:
    """Write recordings and a registry in `folder`. The truth serves only to enrol and to count."""
    site = Site(SIGNAL, seed, SNR_DB)
    first = site.recording(ENROLLED, ENROLMENT_PACKETS).write(folder / "enroll")
    today, later = (
        site.recording(SPOOFER + 1, PACKETS, take=take, spoofers={SPOOFER: VICTIM}).write(folder / name)
        for take, name in enumerate(("today", "later"), 1)
    )

    enrolment = load(first, device_from="annotation").frames(SIGNAL)
    with Registry(folder / "site.db") as registry:
        registry.enroll(enrolment)
        verdicts = registry.identify(load(today, device_from="annotation"))
        discovered = [new.device for new in registry.discover()]
        afterwards = registry.identify(load(later, device_from="annotation"), remember=False)

    def tally(number: int) -> Tally:
        name = device_name(number)
        own = verdicts[verdicts.bursts.device == name]
        matches = Counter(
            match for match in afterwards.device[afterwards.bursts.device == name] if match in discovered
        )
        discovered_as, matched = matches.most_common(1)[0] if matches else (None, 0)
        return Tally(
            name,
            "enrolled" if number < ENROLLED else "spoofer" if number == SPOOFER else "stranger",
            sent=PACKETS,
            found=len(own),
            right=int(np.sum(own.device == name)),
            wrong=int(np.sum(own.accepted & (own.device != name))),
            unknown=int(np.sum(own.verdict == UNKNOWN)),
            spoof_alerts=int(np.sum(own.alert == SPOOF)),
            discovered_as=discovered_as,
            matched=matched,
        )

    return Outcome(
        ENROLLED * ENROLMENT_PACKETS,
        len(enrolment),
        [tally(number) for number in range(SPOOFER + 1)],
        discovered,
        device_name(VICTIM),
        site.addresses([VICTIM])[0],
    )
