"""Which packets play which part in one run of a protocol."""

from __future__ import annotations

import hashlib
import logging
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import combinations
from operator import and_
from pathlib import Path

import numpy as np

from emitprint.bench.data import (
    NOWHERE,
    Cell,
    Cells,
    Inventory,
    Labelled,
    Part,
    ShenFile,
    Simulated,
    Store,
    WisigFile,
)
from emitprint.bench.protocol import Discovery, Files, LoraDiscovery, Protocol, Shift, WisigDiscovery
from emitprint.errors import EmitprintError, UsageError

log = logging.getLogger(__name__)

SPLIT_STRIDE = 104729
MOST_RECEIVER_SETS = 200_000
SIMULATED_WISIG_TRANSMITTERS = 150

Names = tuple[str, ...]
Locate = Callable[[str], Path]  # finds a file that a protocol names


@dataclass(frozen=True)
class Split:
    """The same for every recipe."""

    seed: int
    enrolment: tuple[Part, ...]
    test: tuple[Part, ...]
    pretraining: tuple[Part, ...] = ()
    held_out: tuple[Part, ...] = ()  # scored around discovery, if there is any
    shifted: tuple[Part, ...] = ()  # scored for each kind of shift, but not pooled

    @property
    def parts(self) -> tuple[Part, ...]:
        return (*self.pretraining, *self.enrolment, *self.test, *self.held_out, *self.shifted)


def draw_split(protocol: Protocol, number: int, locate: Locate | None) -> Split:
    """Split `number`, from 1, of the real files; or of a simulation, without `locate`."""
    if isinstance(protocol, Shift):
        return _shift(protocol, number, locate)
    seed = protocol.seed + number - 1
    if isinstance(protocol, LoraDiscovery):
        return _lora(protocol, seed, locate)
    if isinstance(protocol, WisigDiscovery):
        return _wisig(protocol, seed, locate)
    if locate is None:
        raise UsageError(f"{protocol.name} is a pair of files, which cannot be simulated")
    return _files(protocol, seed, locate)


def _shift(protocol: Shift, number: int, locate: Locate | None) -> Split:
    source_day, shifted_day = days = protocol.source_day, protocol.shifted_day
    transmitters, receivers = _names("tx", protocol.transmitters), _names("rx", protocol.receivers)
    if protocol.known + protocol.unknown > len(transmitters) or protocol.source_receivers >= len(receivers):
        raise UsageError(f"{protocol.name} needs more transmitters or receivers than its pools hold")
    store: Store = Simulated("wifi", protocol.simulation, transmitters, receivers, days, equalised=True)
    if locate:
        store = WisigFile(locate(protocol.file), equalised=True)
        transmitters, receivers = _shift_pools(store.path, protocol)
    source = random.Random(protocol.receiver_seed).sample(receivers, protocol.source_receivers)
    source, shifted = _in_order(receivers, source), [name for name in receivers if name not in source]
    order = list(transmitters)
    random.Random(protocol.transmitter_seed + SPLIT_STRIDE * number).shuffle(order)
    known = _in_order(transmitters, order[: protocol.known])
    unknown = _in_order(transmitters, order[protocol.known :][: protocol.unknown])

    def group(senders: list[str], listeners: list[str], day: str, tag: str, domain: str) -> Cells:
        def cell(tx: str, rx: str) -> Cell:
            text = f"{protocol.seed}|{tag}|{tx}|{rx}|{day}|{domain}"
            seed = int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "little")
            return Cell(tx, rx, day, 0, protocol.packets, seed if protocol.draw == "random" else None)

        return Cells(store, tuple(cell(tx, rx) for tx in senders for rx in listeners))

    test = (
        group(known, shifted, source_day, "shifted_known_rx", "receiver_shift"),
        group(known, source, shifted_day, "shifted_known_day", "day_shift"),
        group(unknown, source, source_day, "unknown_source_rx", "source_unknown"),
        group(unknown, shifted, source_day, "unknown_drift_rx", "receiver_shift_unknown"),
        group(unknown, source, shifted_day, "unknown_source_day", "day_shift_unknown"),
    )
    return Split(protocol.seed, (group(known, source, source_day, "source_train", "source"),), test)


def _shift_pools(path: Path, protocol: Shift) -> tuple[Names, Names]:
    days = protocol.source_day, protocol.shifted_day
    equalised, raw = (WisigFile(path, flag).inventory() for flag in (True, False))
    fewest = np.minimum(_on_days(path, equalised, days), _on_days(path, raw, days)).min(axis=2)
    least = max(protocol.least_packets, protocol.packets)
    if protocol.packets <= fewest.max() < least:
        log.warning("%s has no cells of %d packets, so it is not the protocol's file", path, least)
        least = protocol.packets
    stated = protocol.transmitters, protocol.receivers
    sizes = len(_names("tx", stated[0])), len(_names("rx", stated[1]))
    pools = _pools(path, equalised, fewest >= least, *sizes)
    for pool, expected in zip(pools, stated, strict=True):
        if isinstance(expected, tuple) and pool != expected:
            difference = ", ".join(sorted(set(pool) - set(expected))[:8]) or "another order"
            log.warning("%s gives a pool that is not the protocol's: it has %s", path, difference)
    return pools


def _pools(
    path: Path, inventory: Inventory, usable: np.ndarray, transmitters: int, receivers: int
) -> tuple[Names, Names]:
    """The receivers at all of which most transmitters are usable, and the first of those transmitters."""
    heard = tuple(sum(1 << int(row) for row in np.flatnonzero(column)) for column in usable.T)
    chosen = _best_receivers(heard, receivers)
    complete = np.flatnonzero(usable[:, chosen].all(axis=1)) if chosen else np.empty(0, int)
    if len(complete) < transmitters:
        raise EmitprintError(
            f"{path} has {len(complete)} transmitters with enough packets at {receivers} receivers, "
            f"and the protocol needs {transmitters}"
        )
    return (
        tuple(inventory.transmitters[row] for row in complete[:transmitters]),
        tuple(inventory.receivers[column] for column in chosen),
    )


@lru_cache(maxsize=8)
def _best_receivers(heard: tuple[int, ...], count: int) -> list[int]:
    """`heard` has a bit for each transmitter. Ties go to more usable pairs, then to the earliest."""
    candidates = sorted(range(len(heard)), key=lambda receiver: -heard[receiver].bit_count())
    while math.comb(len(candidates), count) > MOST_RECEIVER_SETS:
        candidates.pop()

    def merit(receivers: tuple[int, ...]) -> tuple[int, int]:
        sets = [heard[receiver] for receiver in receivers]
        return reduce(and_, sets).bit_count(), sum(map(int.bit_count, sets))

    return list(max(combinations(sorted(candidates), count), key=merit, default=()))


def _lora(protocol: LoraDiscovery, seed: int, locate: Locate | None) -> Split:
    def devices(file: str, first: int, least: int, most: int, packets: int) -> tuple[Store, Names]:
        if locate is None:
            names = tuple(str(first + number + 1) for number in range(most))
            return Simulated("lora", protocol.simulation, names, first_device=first), names
        store = ShenFile(locate(file))
        names, _, _, counts = store.inventory()
        if len(names) < least or counts[:most].min() < packets:
            raise EmitprintError(f"{store.path} must hold {least} devices with {packets} packets each")
        return store, names[:most]

    count, packets = protocol.pretrained, protocol.pretraining_packets
    store, names = devices(protocol.pretraining_file, 0, count, count, packets)
    pretraining = Cells(store, _cells(names, NOWHERE, NOWHERE, 0, packets))
    count, packets = protocol.enrolled, sum(protocol.enrolled_packets)
    enrolled = devices(protocol.enrolled_file, 100_000, count, count, packets)
    count, packets = protocol.unseen, sum(protocol.unseen_packets)
    strangers = devices(protocol.unseen_file, 200_000, count, count + protocol.withheld, packets)
    if shared := set(enrolled[1]) & set(strangers[1]):
        raise EmitprintError(f"device {min(shared)} is in both the enrolled and the unseen file")
    return _discovery(protocol, seed, pretraining, enrolled, strangers, [(NOWHERE, NOWHERE)])


def _wisig(protocol: WisigDiscovery, seed: int, locate: Locate | None) -> Split:
    days = (protocol.day, protocol.shifted_day, *protocol.pretraining_days)
    if len(set(days)) < len(days) or protocol.enrolled > protocol.pretrained:
        raise UsageError(f"{protocol.name} needs days that differ, and enrols only pretrained transmitters")
    needed = protocol.pretrained + protocol.unseen + protocol.withheld
    a_day = math.ceil(protocol.pretraining_packets / len(protocol.pretraining_days))
    transmitters, receivers = _names("tx", max(needed, SIMULATED_WISIG_TRANSMITTERS)), _names("rx", 2)
    store: Store = Simulated("wifi", protocol.simulation, transmitters, receivers, days, protocol.equalised)
    if locate:
        store = WisigFile(locate(protocol.file), protocol.equalised)
        inventory = store.inventory()
        tested = max(sum(protocol.enrolled_packets), sum(protocol.unseen_packets))
        least = [tested, tested, *[a_day] * len(protocol.pretraining_days)]
        usable: np.ndarray = np.all(_on_days(store.path, inventory, days) >= least, axis=2)
        receivers = _pools(store.path, inventory, usable, needed, 2)[1]
        complete = usable[:, [inventory.receivers.index(name) for name in receivers]].all(axis=1)
        transmitters = tuple(inventory.transmitters[row] for row in np.flatnonzero(complete))
    order = list(transmitters)
    random.Random(seed).shuffle(order)
    pretrained, strangers = order[: protocol.pretrained], order[protocol.pretrained : needed]
    cells = [_cells(pretrained, receivers[0], day, 0, a_day) for day in protocol.pretraining_days]
    places = [
        (receivers[0], protocol.day),
        (receivers[1], protocol.day),
        (receivers[0], protocol.shifted_day),
    ]
    enrolled = pretrained[: protocol.enrolled]
    return _discovery(
        protocol, seed, Cells(store, sum(cells, ())), (store, enrolled), (store, strangers), places
    )


def _discovery(
    protocol: Discovery,
    seed: int,
    pretraining: Cells,
    enrolled: tuple[Store, Sequence[str]],
    strangers: tuple[Store, Sequence[str]],
    places: Sequence[tuple[str, str]],
) -> Split:
    """`places` are the receiver and day of the experiment, then those of its shifted tests."""
    (to_enrol, to_test, kept), (to_discover, unseen_kept) = protocol.enrolled_packets, protocol.unseen_packets
    unseen = strangers[0], strangers[1][: protocol.unseen]

    def noisy(who: tuple[Store, Sequence[str]], first: int, packets: int, place: int = 0) -> Cells:
        return Cells(who[0], _cells(who[1], *places[place], first, packets), protocol.snr_db, seed)

    tests = [
        (noisy(enrolled, to_enrol, to_test, place), noisy(unseen, 0, to_discover, place))
        for place in range(len(places))
    ]
    held_out = noisy(enrolled, to_enrol + to_test, kept) if kept else tests[0][0]
    return Split(
        seed,
        enrolment=(Cells(enrolled[0], _cells(enrolled[1], *places[0], 0, to_enrol)),),
        test=tests[0],
        pretraining=(pretraining,),
        held_out=(held_out, noisy(strangers, to_discover, unseen_kept)),
        shifted=sum(tests[1:], ()),
    )


def _files(protocol: Files, seed: int, locate: Locate) -> Split:
    enroll, test = locate(protocol.enroll), locate(protocol.test)
    if enroll.samefile(test):
        raise UsageError(f"{test}: the test must not be the enrolment")
    reading = enroll, protocol.signal, protocol.packets, protocol.draw, seed
    return Split(seed, (Labelled(enroll, *reading),), (Labelled(test, *reading),))


def _cells(
    transmitters: Sequence[str], receiver: str, day: str, first: int, packets: int
) -> tuple[Cell, ...]:
    return tuple(Cell(transmitter, receiver, day, first, packets) for transmitter in transmitters)


def _on_days(path: Path, inventory: Inventory, days: Sequence[str]) -> np.ndarray:
    if missing := [day for day in days if day not in inventory.days]:
        raise EmitprintError(f"{path} has no day {missing[0]}, only {', '.join(inventory.days)}")
    return inventory.counts[:, :, [inventory.days.index(day) for day in days]]


def _names(stem: str, pool: int | Names) -> Names:
    return pool if isinstance(pool, tuple) else tuple(f"{stem}{number:02}" for number in range(pool))


def _in_order(pool: Names, chosen: Sequence[str]) -> list[str]:
    return [name for name in pool if name in chosen]
