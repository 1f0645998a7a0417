"""Bringing input to a registry's signal and working tuning."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from emitprint.errors import UsageError
from emitprint.inputs import Inputs, Reading, conform, tuning_of
from emitprint.io.frames import Frames
from emitprint.registry.roster import Roster
from emitprint.signals import FRONT_ENDS, find_front_end
from emitprint.specs import spec_name, spec_pairs, with_options

# Large enough that a transaction and a recipe's set-up are shared by many bursts.
_BATCH_BYTES = 16 << 20


def reading_for(roster: Roster, signal: str | None, labelled: bool = False) -> Reading:
    """The registry's signal and tuning. `signal` may add options to it, or name it where it has none."""
    if signal and roster.signal:
        signal = _combined(roster.signal, signal)
    signal = signal or roster.signal
    if signal and roster.equalised and not getattr(find_front_end(signal)[1], "equalised", True):
        signal = with_options(signal, equalised="true")
    return Reading(signal, roster.working, roster.equalised if roster.signal else None, labelled)


def check_enrollable(inputs: Inputs | Frames, roster: Roster, signal: str | None) -> None:
    """Frames of a guessed signal would change how the devices already enrolled are judged."""
    offered = inputs.signal if isinstance(inputs, Frames) else inputs.stated_signal()
    if offered and roster.devices and not (roster.signal or signal):
        raise UsageError(
            f"this registry's frames name no signal, and the input would be taken as {offered}: "
            "if both are of one signal, name it with --signal"
        )


def gather(
    inputs: Inputs | Frames, roster: Roster, signal: str | None, labelled: bool
) -> tuple[Reading, Frames]:
    """All of the input in one table, and how it was read. A first enrolment sets the signal and tuning."""
    reading = reading_for(roster, signal, labelled)
    if isinstance(inputs, Frames):
        if not reading.working:
            reading = replace(reading, signal=reading.signal or inputs.signal, working=tuning_of(inputs))
        frames = conform(inputs, reading)
    else:
        if not reading.working:
            signal = reading.signal or inputs.stated_signal()
            reading = replace(reading, signal=signal, working=inputs.lowest_tuning(signal))
        frames = inputs.collect(reading)
    if reading.signal and spec_name(reading.signal) in FRONT_ENDS and not roster.working and len(frames):
        front_end, options = find_front_end(reading.signal)
        if settled := front_end.settled_options(frames, options):
            reading = replace(reading, signal=with_options(reading.signal, **settled))
            frames = conform(frames, reading)
    return reading, frames


def batches_for(
    inputs: Inputs | Frames, roster: Roster, signal: str | None, fuse: str | None, labelled: bool = False
) -> Iterator[Frames]:
    """The input in batches that never divide a group that `fuse` would form."""
    reading = reading_for(roster, signal, labelled)
    if isinstance(inputs, Frames):
        yield conform(inputs, reading)
    elif fuse == "claimed":
        yield from _joined([inputs.batches(reading)])
    elif fuse:
        yield from _coalesced(_joined(batches for _, batches in inputs.by_source(reading)))
    else:
        yield from _coalesced(inputs.batches(reading))


def _combined(held: str, asked: str) -> str:
    if spec_name(asked) != spec_name(held):
        raise UsageError(
            f"this registry holds {spec_name(held)} devices; keep {spec_name(asked)} ones in another"
        )
    stated = spec_pairs(held)
    combined = with_options(spec_name(held), **stated | spec_pairs(asked))
    (front_end, before), (_, after) = find_front_end(held), find_front_end(combined)
    for name in stated.keys() & front_end.shaping_options:
        if getattr(before, name) != getattr(after, name):
            raise UsageError(f"this registry's frames have {name}={stated[name]}; keep others in another")
    return combined


def _joined(groups: Iterable[Iterable[Frames]]) -> Iterator[Frames]:
    return map(Frames.join, filter(None, map(list, groups)))


def _coalesced(batches: Iterable[Frames]) -> Iterator[Frames]:
    held: list[Frames] = []
    rows = width = 0
    for batch in batches:
        if held and (rows + len(batch)) * max(width, batch.width) * batch.iq.itemsize > _BATCH_BYTES:
            yield Frames.join(held)
            held, rows, width = [], 0, 0
        held.append(batch)
        rows, width = rows + len(batch), max(width, batch.width)
    if held:
        yield Frames.join(held)
