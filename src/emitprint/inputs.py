"""The files that a user names, opened, labelled and brought to frames of one signal and tuning."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np

from emitprint.errors import InputError, UsageError
from emitprint.io.folders import find_files
from emitprint.io.frames import Frames, is_set
from emitprint.io.opening import open_file
from emitprint.io.sources import Annotation, Block, FrameSet, Overrides, Recording, Source
from emitprint.progress import Advance, track
from emitprint.signals import DEFAULT_SIGNAL, cutting, find_front_end
from emitprint.signals.convert import convert
from emitprint.signals.front_end import Tuning
from emitprint.specs import spec_name

log = logging.getLogger(__name__)

LABEL_ORIGINS = ("annotation", "claimed")

AnyPath = str | PathLike[str]


@dataclass(frozen=True)
class Reading:
    """How input becomes frames. What is None follows from the input itself."""

    signal: str | None = None
    working: Tuning | None = None
    equalised: bool | None = None
    labelled: bool = False  # a burst must have a device


@dataclass
class Inputs:
    """Opened files, whose samples are read only as they are needed.

    A file that cannot be read is logged and added to `failures`, and the others go on.
    """

    sources: list[Source] = field(default_factory=list)
    failures: list[InputError] = field(default_factory=list)
    device: str | None = None
    device_from: str | None = None
    receiver: str | None = None
    _causes: dict[str, set[str]] = field(default_factory=dict, init=False, repr=False)  # by failed file

    def stated_signal(self) -> str | None:
        """The signal that the files name, else the default one if there are recordings."""
        named = (source.signal for source in self.sources if source.signal)
        recorded = any(isinstance(source, Recording) for source in self.sources)
        return next(named, DEFAULT_SIGNAL if recorded else None)

    def lowest_tuning(self, signal: str | None) -> Tuning | None:
        """The tuning of the input with the lowest rate, which every other can be converted to."""
        tunings = []
        for source in self.sources:
            try:
                tunings.append(_own_tuning(source, signal))
            except InputError as error:
                self.fail(error)
        return min(tunings, key=lambda tuning: (tuning.sample_rate, tuning.frequency is None), default=None)

    def frames(self, signal: str | None = None) -> Frames:
        """Every burst in one table, at the lowest rate among the files."""
        signal = signal or self.stated_signal()
        return self.collect(Reading(signal, self.lowest_tuning(signal)))

    def collect(self, reading: Reading) -> Frames:
        """Every burst of the files that can be read to their end. `reading.working` must be given."""
        parts: list[Frames] = []
        for source, batches in self.by_source(reading):
            read = list(batches)
            if source.source not in self._causes:
                parts += read
        rate = reading.working.sample_rate if reading.working else 0
        return Frames.join(parts or [Frames.of_rows([], rate)])

    def batches(self, reading: Reading) -> Iterator[Frames]:
        """Every burst in input order, in batches of bounded size."""
        for _, batches in self.by_source(reading):
            yield from batches

    def by_source(self, reading: Reading) -> Iterator[tuple[Source, Iterator[Frames]]]:
        if reading.signal:
            find_front_end(reading.signal)
        with track("Reading", sum(source.samples or 0 for source in self.sources)) as advance:
            for source in self.sources:
                yield source, self._read(source, reading, advance)

    def fail(self, error: InputError) -> None:
        """Note a failure once, however often its file is read."""
        causes = self._causes.setdefault(error.source, set())
        if error.cause not in causes:
            causes.add(error.cause)
            self.failures.append(error)
            self._tell(error)

    def _tell(self, error: InputError) -> None:
        log.error("%s", error)

    def _read(self, source: Source, reading: Reading, advance: Advance) -> Iterator[Frames]:
        try:
            annotations = None
            if self.device_from == "annotation" and isinstance(source, Recording):
                annotations = _Annotations(source.annotations)
            for frames in _cut(source, reading, advance):
                frames = self._label(frames, source, annotations)
                if reading.labelled and not self.device_from and not is_set(frames.device).all():
                    advice = "pass --device NAME, or put each device's files in a folder of its own"
                    raise InputError(source.source, f"nothing says which device sent this; {advice}")
                yield frames
        except InputError as error:
            self.fail(error)

    def _label(self, frames: Frames, source: Source, annotations: _Annotations | None) -> Frames:
        if self.device is not None:
            device = np.full(len(frames), self.device, object)
        elif self.device_from == "claimed":
            device = frames.claimed
        elif annotations:
            device = annotations.labels(frames)
        else:
            device = np.where(is_set(frames.device), frames.device, np.array(source.device, object))
        return frames.with_columns(device=device, receiver=self.receiver or frames.receiver)


def load(
    *paths: AnyPath | Iterable[AnyPath],
    rate: float | str | None = None,
    freq: float | str | None = None,
    format: str | None = None,
    device: str | None = None,
    device_from: str | None = None,
    receiver: str | None = None,
) -> Inputs:
    """Open recordings, frames files, public data sets and folders of them.

    `rate`, `freq` and `format` outrank metadata and file names. A burst's device is `device`, else what
    `device_from` names ("annotation" or "claimed"), else the file's own label, else its folder's name.
    Raises InputError if nothing at all can be opened.
    """
    if device_from not in (None, *LABEL_ORIGINS):
        raise UsageError(f"the device can come from {' or '.join(LABEL_ORIGINS)}, not {device_from!r}")
    if device is not None and device_from:
        raise UsageError("give either a device or where to take it from, not both")
    overrides = Overrides.typed(rate, freq, format)
    inputs = Inputs(device=device, device_from=device_from, receiver=receiver)
    errors = []
    for path in (one for given in paths for one in ([given] if isinstance(given, str | PathLike) else given)):
        for opened in _open(Path(path), overrides):
            if isinstance(opened, InputError):
                errors.append(opened)
            else:
                inputs.sources.append(opened)
    raised = errors.pop() if errors and not inputs.sources else None
    for error in errors:
        inputs.fail(error)
    if raised:
        raise raised
    return inputs


def conform(frames: Frames, reading: Reading) -> Frames:
    """Bring frames that are already cut to the signal and tuning of `reading`."""
    wanted = spec_name(reading.signal) if reading.signal else frames.signal
    if frames.signal and frames.signal != wanted:
        raise UsageError(f"these are {frames.signal} frames, but the signal in use is {wanted}")
    if frames.signal and reading.equalised not in (None, frames.equalised):
        kinds = ("equalised", "raw") if frames.equalised else ("raw", "equalised")
        raise UsageError("these frames are {}, but the enrolled ones are {}".format(*kinds))
    converted = convert(frames, reading.working) if reading.working else frames
    if reading.signal and reading.signal != wanted:  # it has options
        front_end, options = find_front_end(reading.signal)
        converted = front_end.vetted(converted, options)
    return converted if converted.signal == wanted else replace(converted, signal=wanted)


def tuning_of(frames: Frames) -> Tuning:
    """The tuning that a first enrolment of `frames` works at: that of the first row that states one."""
    stated = frames.frequency[np.isfinite(frames.frequency)]
    return Tuning(frames.sample_rate, float(stated[0]) if len(stated) else None)


def _open(path: Path, overrides: Overrides) -> Iterator[Source | InputError]:
    try:
        files = find_files(path, overrides)
    except InputError as error:
        yield error
        return
    for found in files:
        try:
            for source in open_file(found.path, overrides):
                yield source if source.device else replace(source, device=found.device)
        except InputError as error:
            yield error


def _own_tuning(source: Source, signal: str | None) -> Tuning:
    if isinstance(source, Recording):
        return cutting.working_tuning(source, signal or source.signal or DEFAULT_SIGNAL)
    return Tuning(source.sample_rate, source.frequency)


def _cut(source: Source, reading: Reading, advance: Advance) -> Iterator[Frames]:
    if isinstance(source, Recording):
        blocks = _counted(source.blocks(), advance)
        yield from cutting.cut(
            source, reading.signal or source.signal or DEFAULT_SIGNAL, reading.working, blocks
        )
    elif isinstance(source, FrameSet):
        for frames in source.batches():
            try:
                yield conform(frames, reading)
            except UsageError as error:
                raise InputError(source.source, str(error)) from error
            advance((source.samples or 0) * len(frames) / max(source.count, 1))


def _counted(blocks: Iterable[Block], advance: Advance) -> Iterator[Block]:
    for block in blocks:
        yield block
        advance(len(block.samples))


class _Annotations:
    """Finds the labelled annotation that coincides best with a burst."""

    def __init__(self, annotations: Iterable[Annotation]) -> None:
        labelled = sorted((one for one in annotations if one.label), key=lambda one: one.start)
        self._labels = [one.label for one in labelled]
        self._starts = np.array([one.start for one in labelled], np.int64)
        self._stops = self._starts + np.array([one.length for one in labelled], np.int64)
        self._reach = np.maximum.accumulate(self._stops)

    def labels(self, frames: Frames) -> np.ndarray:
        labels = np.full(len(frames), None, object)
        for row, (start, stop) in enumerate(zip(frames.start, frames.start + frames.span, strict=True)):
            near = slice(np.searchsorted(self._reach, start, "right"), np.searchsorted(self._starts, stop))
            starts, stops = self._starts[near], self._stops[near]
            shared = np.minimum(stops, stop) - np.maximum(starts, start)
            if shared.max(initial=0) > 0:
                best = np.argmax(shared / (np.maximum(stops, stop) - np.minimum(starts, start)))
                labels[row] = self._labels[near.start + best]
        return labels
