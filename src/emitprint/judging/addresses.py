"""Which device owns which claimed address, and the alerts that follow when hardware and address disagree."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from emitprint.io.frames import is_set

SPOOF = "spoof"
ALIAS = "alias"

# Below this share of an address's main user, a device's bursts with that address are strays in its folder.
_CO_OWNER_SHARE = 0.25

Owners = Mapping[str, Collection[int]]  # address: labels


def find_owners(claimed: np.ndarray, labels: np.ndarray, discovered: Sequence[bool]) -> dict[str, list[int]]:
    """The devices that each address was enrolled with.

    A discovered device gets only addresses that nobody had before it, or a spoofer would gain one by staying.
    """
    stated = is_set(claimed)
    users: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for address, label in zip(claimed[stated], labels[stated].tolist(), strict=True):
        users[address][label] += 1
    owners = {}
    for address, counts in users.items():
        enrolled = {label: count for label, count in counts.items() if not discovered[label]}
        enough = _CO_OWNER_SHARE * max((enrolled or counts).values())
        regular = sorted(label for label, count in (enrolled or counts).items() if count >= enough)
        owners[address] = regular if enrolled else regular[:1]
    return owners


def sent_by_owner(owners: Owners, claimed: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """Whether the accepted label in `matched` (-1 for none) owns each claimed address."""
    pairs = zip(claimed, matched.tolist(), strict=True)
    return np.array([label in owners.get(address, ()) for address, label in pairs], bool)


def find_alerts(owners: Owners, claimed: np.ndarray, matched: np.ndarray, judged: np.ndarray) -> np.ndarray:
    alerts = np.full(len(claimed), None, object)
    if not owners:
        return alerts
    owned = np.array([address in owners for address in claimed], bool)
    alerts[judged & owned & ~sent_by_owner(owners, claimed, matched)] = SPOOF
    alerts[(matched >= 0) & is_set(claimed) & ~owned] = ALIAS
    return alerts
