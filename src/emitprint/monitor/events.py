"""What an operator is told, and how often."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

STRANGER = "stranger"
SPOOF = "spoof"
NEW_DEVICE = "new_device"
OUTAGE = "outage"
RECOVERED = "recovered"
DROPPED = "dropped"
STORAGE_FAILED = "storage_failed"
STORAGE_RECOVERED = "storage_recovered"
KINDS = (STRANGER, SPOOF, NEW_DEVICE, OUTAGE, RECOVERED, DROPPED, STORAGE_FAILED, STORAGE_RECOVERED)


@dataclass(frozen=True)
class Event:
    event: str  # one of KINDS
    message: str
    timestamp: float = field(default_factory=time.time)
    source: str | None = None
    receiver: str | None = None
    device: str | None = None  # the new device, the one that is imitated, or a stranger's nearest
    claimed: str | None = None
    count: int | None = None  # of bursts or dropped blocks, since the last such event


class Throttle:
    """Lets through at most `most` events of each kind in any minute."""

    def __init__(self, most: int) -> None:
        self._passed: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=most))

    def allows(self, kind: str, now: float) -> bool:
        passed = self._passed[kind]
        if len(passed) == passed.maxlen and now - passed[0] < 60:
            return False
        passed.append(now)
        return True
