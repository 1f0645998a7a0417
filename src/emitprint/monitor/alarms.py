"""Stranger and spoof events from a stream of verdicts, in which some genuine bursts are always rejected.

Each address, or each device where bursts carry none, has a CUSUM of the log-likelihood ratio between "an
intruder sends much of this" and "only its owner does". The bar rises with the subject's traffic, so a
talkative device raises no more false alarms in an hour than a quiet one.
"""

from __future__ import annotations

import math
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from emitprint.io.frames import is_set
from emitprint.judging import addresses
from emitprint.judging.verdicts import UNKNOWN, UNUSABLE, Verdict, Verdicts
from emitprint.monitor.events import SPOOF, STRANGER, Event, Throttle
from emitprint.registry.roster import Roster

REPEAT_SECONDS = 600.0
MOST_A_MINUTE = 10
MOST_SUBJECTS = 10_000

_TRAFFIC_SECONDS = 3600.0
# For each subject, at most, while its owner is rejected independently at the rate below.
_FALSE_ALARMS_AN_HOUR = 0.01
_FRR_ALLOWANCE = 2.0  # a budget is met on average, not by every device on every day
_INTRUDED_RATE = 0.6
# A sensor sends each message several times over, and the copies tend to be rejected together.
_COPY_SECONDS, _COPY_WEIGHT = 0.5, 0.5


@dataclass(slots=True)
class _Subject:
    seen: float
    traffic: float = 0.0  # bursts in about the last hour
    evidence: float = 0.0
    suspects: int = 0  # since the evidence began to gather, or since the last event
    told: float = -math.inf
    latest: tuple[str | None, float] = (None, -math.inf)  # the source and time of its latest burst

    def is_copy(self, source: str | None, time: float) -> bool:
        (last_source, last_time), self.latest = self.latest, (source, time)
        return source == last_source and 0 < time - last_time < _COPY_SECONDS

    def weigh(self, weight: float, now: float) -> bool:
        """Add one burst, and say whether the evidence is enough."""
        self.traffic = 1 + self.traffic * math.exp((self.seen - now) / _TRAFFIC_SECONDS)
        bar = math.log(max(self.traffic, 2) / _FALSE_ALARMS_AN_HOUR)
        # Capped, so that suspicion ends soon after its cause.
        self.seen, self.evidence = now, min(max(self.evidence + weight, 0), bar)
        self.suspects = (self.suspects + (weight > 0)) if self.evidence else 0
        return weight > 0 and self.evidence >= bar


class Alarms:
    def __init__(self) -> None:
        self._subjects: OrderedDict[tuple[str | None, str | None], _Subject] = OrderedDict()
        self._throttle = Throttle(MOST_A_MINUTE)

    def raised_by(self, verdicts: Verdicts, roster: Roster, now: float) -> list[Event]:
        """`now` is in seconds on any steady clock."""
        verdicts = verdicts[verdicts.verdict != UNUSABLE]
        bursts, events = verdicts.bursts, []
        columns = (bursts.claimed, verdicts.nearest, bursts.source, bursts.time, _weights(verdicts, roster))
        for row, (claimed, nearest, source, time, weight) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        ):
            subject = self._subject((claimed, None if claimed else nearest), now)
            share = _COPY_WEIGHT if not claimed and subject.is_copy(source, time) else 1
            if subject.weigh(share * weight, now) and now - subject.told >= REPEAT_SECONDS:
                owner = _trusted_owner(claimed, roster)
                if self._throttle.allows(SPOOF if owner else STRANGER, now):
                    events.append(_event(verdicts[row], owner, bursts.receiver[row], subject.suspects))
                    subject.told, subject.suspects = now, 0
        return events

    def _subject(self, key: tuple[str | None, str | None], now: float) -> _Subject:
        subject = self._subjects.get(key) or self._subjects.setdefault(key, _Subject(now))
        self._subjects.move_to_end(key)
        if len(self._subjects) > MOST_SUBJECTS:
            self._subjects.popitem(last=False)
        return subject


def _weights(verdicts: Verdicts, roster: Roster) -> np.ndarray:
    usual = min(max(_FRR_ALLOWANCE * roster.frr, 0.02), _INTRUDED_RATE / 2)
    against, in_favour = math.log(_INTRUDED_RATE / usual), math.log((1 - _INTRUDED_RATE) / (1 - usual))
    # Genuine bursts pass as another device far more rarely than they fail.
    borrowed = (verdicts.alert == addresses.SPOOF) & is_set(verdicts.device)
    return np.select([borrowed, verdicts.verdict == UNKNOWN], [2 * against, against], in_favour)


def _trusted_owner(address: str | None, roster: Roster) -> str | None:
    """An unconfirmed device is known from too few bursts for its rejections to prove an imitation."""
    owners = (roster.devices[label] for label in roster.owners.get(address or "", ()))
    return next((device.name for device in owners if device.confirmed), None)


def _event(verdict: Verdict, owner: str | None, receiver: str | None, count: int) -> Event:
    if owner:
        cause = (
            f"with the address of {owner} ({verdict.claimed}) came from {verdict.device or 'other hardware'}"
        )
    elif verdict.claimed:
        cause = f"from an unknown transmitter with the address {verdict.claimed}"
    else:
        cause = f"from an unknown transmitter, nearest to {verdict.nearest}"
    return Event(
        SPOOF if owner else STRANGER,
        f"{count:,} bursts {cause}",
        source=verdict.source,
        receiver=receiver,
        device=owner or verdict.nearest,
        claimed=verdict.claimed,
        count=count,
    )
