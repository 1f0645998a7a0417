"""The registry as its users see it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from emitprint.errors import EmitprintError, InputError
from emitprint.inputs import AnyPath, Inputs
from emitprint.io.frames import Frames, is_set
from emitprint.judging.evaluation import Evaluation, evaluate
from emitprint.judging.judge import Judge, check_fusion
from emitprint.judging.verdicts import Verdicts
from emitprint.recipes.fitting import ModelOrPath, as_model
from emitprint.registry import (
    discovering,
    editing,
    enrolling,
    frame_store,
    history,
    listing,
    mapping,
    purging,
    remembering,
    sightings,
    unknowns,
)
from emitprint.registry.database import Database
from emitprint.registry.draft import Draft, OutdatedError
from emitprint.registry.enrolling import FitReport, Method
from emitprint.registry.history import Change
from emitprint.registry.intake import batches_for, check_enrollable, gather
from emitprint.registry.roster import Roster, tidy_name
from emitprint.registry.sightings import Activity, Judged, Sighting

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")


class Registry:
    """The devices known at one site. The file is created by the first enrolment.

    Every change is one transaction and can be undone. Threads and processes may share a registry, and each
    call sees the others' changes.
    """

    def __init__(self, path: AnyPath) -> None:
        self.path = Path(path)
        self._database = Database(self.path)
        self._database.open()
        self._cached: tuple[int, Roster, Judge] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def roster(self) -> Roster:
        """The present settings and devices."""
        return Draft(self._database).roster

    def enroll(
        self,
        inputs: Inputs | Frames,
        *,
        recipe: str | None = None,
        model: ModelOrPath | None = None,
        frr: float | None = None,
        signal: str | None = None,
    ) -> FitReport:
        """Add labelled bursts, skipping those already enrolled. Settings that are not given are kept."""
        method = Method(recipe, as_model(model), frr)
        by_address = isinstance(inputs, Inputs) and inputs.device_from == "claimed"

        def change(draft: Draft) -> FitReport:
            method.over(draft.roster)  # a wrong option should not wait for the reading
            check_enrollable(inputs, draft.roster, signal)
            reading, frames = gather(inputs, draft.roster, signal, labelled=True)
            equalised = draft.roster.equalised if draft.roster.working else frames.equalised
            draft.roster = replace(
                draft.roster, signal=reading.signal, working=reading.working, equalised=equalised
            )
            return enrolling.enroll(draft, frames, method, fewest_bursts=2 if by_address else 1)

        return self._on_present(change)

    def identify(
        self,
        inputs: Inputs | Frames,
        *,
        fuse: str | None = None,
        remember: bool = True,
        explain: bool = False,
        signal: str | None = None,
    ) -> Verdicts:
        """A verdict for each burst, in input order. `remember` logs them and keeps the unknown ones."""
        return self._joined(
            list(self.identify_batches(inputs, fuse=fuse, remember=remember, explain=explain, signal=signal))
        )

    def identify_batches(
        self,
        inputs: Inputs | Frames,
        *,
        fuse: str | None = None,
        remember: bool = True,
        explain: bool = False,
        signal: str | None = None,
    ) -> Iterator[Verdicts]:
        """Like `identify`, a batch at a time, so that memory does not grow with the input."""
        check_fusion(fuse)
        present = self.judge()
        for batch in batches_for(inputs, present[0], signal, fuse):
            # Files take time to read, in which the registry may change.
            judged = Judged.of(
                *(present if isinstance(inputs, Frames) else self.judge()), batch, fuse, explain
            )
            if remember:
                self.remember([judged])
            yield judged.verdicts

    def evaluate(
        self, inputs: Inputs | Frames, *, fuse: str | None = None, signal: str | None = None
    ) -> Evaluation:
        """Score labelled input, where labels that are not enrolled are the strangers. Changes nothing."""
        check_fusion(fuse)
        roster, judge = self.judge()
        batches = batches_for(inputs, roster, signal, fuse, labelled=True)
        verdicts = self._joined([Judged.of(roster, judge, batch, fuse).verdicts for batch in batches])
        verdicts = verdicts[is_set(verdicts.bursts.device)]
        names = {name: tidy_name(name) for name in set(verdicts.bursts.device)}
        truth = [names[name] for name in verdicts.bursts.device]
        return evaluate(replace(verdicts, bursts=verdicts.bursts.with_columns(device=truth)), roster.names)

    def discover(self, *, dry_run: bool = False) -> list[discovering.NewDevice]:
        """Enrol each group of kept unknown bursts as an unconfirmed device. The rest stay kept."""
        return self._on_present(lambda draft: discovering.discover(draft, dry_run))

    def refit(
        self, *, recipe: str | None = None, model: ModelOrPath | None = None, frr: float | None = None
    ) -> FitReport:
        """Fit again from the stored frames."""
        method = Method(recipe, as_model(model), frr)
        return self._on_present(lambda draft: enrolling.refit(draft, method))

    def calibrate(self, inputs: Inputs | Frames, receiver: str) -> enrolling.Calibration:
        """Learn a receiver's offset from bursts of enrolled devices, to correct bursts that name it."""
        frames = gather(inputs, self.judge()[0], None, labelled=False)[1]
        return self._on_present(lambda draft: enrolling.calibrate(draft, frames, receiver))

    def confirm(self, *devices: str) -> None:
        self._on_present(lambda draft: editing.confirm(draft, devices))

    def rename(self, device: str, new_name: str) -> None:
        """Name a device, which also confirms it."""
        self._on_present(lambda draft: editing.rename(draft, device, new_name))

    def merge(self, *devices: str, into: str | None = None) -> str:
        """Join devices, and return the name kept: `into`, else that of the first confirmed device."""
        return self._on_present(lambda draft: editing.merge(draft, devices, into))

    def split(
        self,
        device: str,
        new_name: str | None = None,
        *,
        parts: int | None = None,
        sources: Iterable[AnyPath] = (),
    ) -> list[str]:
        """Divide a device by fingerprint, or take out its bursts from `sources`. Returns the names."""
        paths = [Path(source) for source in sources]
        return self._on_present(lambda draft: editing.split(draft, device, new_name, parts, paths))

    def forget(self, *devices: str, purge: bool = False) -> None:
        """Remove devices. `purge` also erases their frames, their sightings and all history from the file."""
        self._on_present(lambda draft: (purging.purge if purge else editing.forget)(draft, devices))
        if purge:
            self._cached = None
            try:
                self._database.compact()
            except InputError:
                log.warning("%s could not be rewritten, so zeros stand where the erased data was", self.path)

    def undo(self) -> Change:
        """Take back the latest change, and return it."""
        if self._database.exists():
            with self._database.writing() as connection:
                if change := history.undo(connection):
                    return change
        raise EmitprintError(f"{self.path}: there is nothing to undo")

    def devices(self) -> list[listing.DeviceStatus]:
        return self._on_present(listing.list_devices)

    def frames(self, *devices: str) -> Frames:
        """The enrolled frames of `devices`, or of all, with their `device` filled in."""

        def read(draft: Draft) -> Frames:
            wanted = [draft.roster.find(name) for name in devices] or draft.roster.devices
            held = draft.enrolled[np.isin(draft.enrolled.keys, [device.key for device in wanted])]
            return held.frames.with_columns(device=np.array(draft.roster.names, object)[draft.labels(held)])

        return self._on_present(read)

    def fingerprint_map(self) -> mapping.FingerprintMap:
        """Stored bursts as points on a plane, where those of one transmitter lie together."""
        return self._on_present(mapping.fingerprint_map)

    def receivers(self) -> set[str]:
        """The receivers that devices were enrolled or calibrated on."""
        Draft(self._database).require_devices()
        with self._database.reading() as connection:
            return frame_store.receivers(connection)

    def unknown_count(self) -> int:
        """How many unknown bursts are kept for `discover`."""
        if not self._database.exists():
            return 0
        with self._database.reading(piles=True) as connection:
            return unknowns.count(connection)

    def sightings(
        self, limit: int = 100, *, device: str | None = None, since: float = 0, alerts: bool = False
    ) -> list[Sighting]:
        """The latest remembered verdicts, newest first. `since` is a Unix time."""
        if not self._database.exists():
            return []
        with self._database.reading(piles=True) as connection:
            return sightings.read(
                connection, history.present(connection).roster, limit, device, since, alerts
            )

    def activity(self, since: float, step: float) -> list[Activity]:
        """The sightings from the Unix time `since`, counted for each device in steps of `step` seconds."""
        if not self._database.exists():
            return []
        with self._database.reading(piles=True) as connection:
            return sightings.activity(connection, history.present(connection).roster, since, step)

    def history(self) -> list[Change]:
        """The changes that `undo` can take back, oldest first."""
        if not self._database.exists():
            return []
        with self._database.reading() as connection:
            return history.changes(connection)[1:]

    def judge(self) -> tuple[Roster, Judge]:
        """The present roster and its fitted recipe, which give verdicts without touching the file."""
        if (cached := self._cached) and self._database.value(history.PRESENT_ID) == cached[0]:
            return cached[1:]

        def load(draft: Draft) -> tuple[int, Roster, Judge]:
            roster, confirmed = draft.roster, [device.confirmed for device in draft.roster.devices]
            return draft.base.id, roster, Judge(draft.recipe, roster.names, confirmed, roster.owners)

        self._cached = cached = self._on_present(load)
        return cached[1:]

    def remember(self, batches: Iterable[Judged]) -> None:
        """Log what a `judge` has decided and keep the unknown bursts, in one transaction."""
        with self._database.writing() as connection:
            cached = self._cached
            is_current = cached is not None and cached[0] == history.present_id(connection)
            present = cached[1] if cached and is_current else history.present(connection).roster
            for batch in batches:
                remembering.remember(connection, batch if batch.roster is present else batch.within(present))

    def _joined(self, parts: Sequence[Verdicts]) -> Verdicts:
        if len(parts) > 1:
            return Verdicts.join(parts)
        return parts[0] if parts else Judged.of(*self.judge(), Frames.of_rows([], 0)).verdicts

    def _on_present(self, work: Callable[[Draft], ResultT]) -> ResultT:
        while True:
            with suppress(OutdatedError):
                return work(Draft(self._database))
