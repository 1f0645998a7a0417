"""A change in preparation. It is worked out and fitted in memory, then written in one short transaction."""

from __future__ import annotations

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from emitprint import storage
from emitprint.encoders.model import Model
from emitprint.errors import InputError, UnlearntDeviceError
from emitprint.judging.addresses import find_owners
from emitprint.recipes import find_recipe
from emitprint.recipes.fitting import prepare, with_model
from emitprint.recipes.recipe import DEFAULT_SEED, Enrolment, Recipe, Settings
from emitprint.registry import frame_store, history
from emitprint.registry.database import Database
from emitprint.registry.frame_store import Held, Role

log = logging.getLogger(__name__)

_UNKNOWN_IN_MEMORY_BYTES = 1 << 30


class OutdatedError(Exception):
    """Another process changed the registry first, so the change must be worked out again."""


class Draft:
    """Starts as the registry's present version. Assign to its attributes, `fit`, then `commit`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.base = history.EMPTY
        if database.exists():
            with database.reading() as connection:
                self.base = history.present(connection)
        self.roster = self.base.roster
        self._stored: dict[Role, Held] = {}
        self.refitted = False
        self._appended: Held | None = None

    @cached_property
    def enrolled(self) -> Held:
        return self.stored(Role.ENROLLED)

    @cached_property
    def calibration(self) -> Held:
        return self.stored(Role.CALIBRATION)

    @cached_property
    def model(self) -> Model | None:
        content = self._blob(self.base.model)
        return None if content is None else storage.restore(content, Model)

    @cached_property
    def recipe(self) -> Recipe:
        """The fitted recipe. One that is not stored, or is stored in an older form, is fitted again."""
        self.require_devices()
        recipe_type, _ = find_recipe(self.roster.recipe)
        content = self._blob(self.base.fit)
        if content and self.base.fit_version == recipe_type.state_version:
            with suppress(ValueError):
                return storage.restore(content, recipe_type)
        log.info("Fitting %s again from its stored frames", self._database.path)
        recipe = self._calibrated(recipe_type.fit(self.enrolment(), self.settings()))
        with suppress(InputError), self._database.writing() as connection:  # a read-only registry still works
            history.store_fit(connection, self.base.id, storage.dump(recipe), recipe.state_version)
        return recipe

    @cached_property
    def stored_counts(self) -> Counter[int]:
        """Enrolled frames by device key, before this change."""
        with self.reading() as connection:
            return Counter(frame_store.count_by_device(connection, Role.ENROLLED))

    def require_devices(self) -> None:
        if not self.roster.devices:
            cause = (
                "no device is enrolled yet" if self._database.path.exists() else "there is no such registry"
            )
            raise InputError(self._database.path, f"{cause}; run enroll first")

    def burst_counts(self) -> Counter[int]:
        """Enrolled frames by device key, with this change."""
        if self._appended is None:
            return Counter(self.enrolled.keys.tolist())
        return self.stored_counts + Counter(self._appended.keys.tolist())

    def stored(self, role: Role) -> Held:
        if not self.base.id:
            return frame_store.no_frames(self.roster)
        if role not in self._stored:
            limit = _UNKNOWN_IN_MEMORY_BYTES if role == Role.UNKNOWN else None
            with self.reading() as connection:
                self._stored[role] = frame_store.read(connection, role, self.base.roster, limit)
        return self._stored[role]

    def labels(self, held: Held) -> np.ndarray:
        by_key = self.roster.labels_by_key()
        return np.array([by_key.get(key, -1) for key in held.keys.tolist()], int)

    def enrolment(self) -> Enrolment:
        enrolment = Enrolment(self.enrolled.frames, self.labels(self.enrolled))
        if find_recipe(self.roster.recipe)[0].needs.unlabelled:
            waiting = self.stored(Role.UNKNOWN)
            return replace(enrolment, unlabelled=waiting[~waiting.among(self.enrolled)].frames)
        return enrolment

    def settings(self) -> Settings:
        checkpoint = self._database.path.with_name(f"{self._database.path.name}.training")
        return prepare(self.roster.recipe, self.roster.frr, DEFAULT_SEED, self.model, checkpoint)[1]

    def fit(self, extending: Recipe | None = None) -> None:
        """Fit to the draft's frames, from scratch or by adding its last devices to `extending`."""
        populated = set(self.enrolled.keys.tolist())
        self.roster = replace(
            self.roster, devices=tuple(d for d in self.roster.devices if d.key in populated)
        )
        self.calibration = self.calibration[self.labels(self.calibration) >= 0]
        self.refitted = True
        if not self.roster.devices:
            self.roster = replace(self.roster, owners={})
            return
        enrolment = self.enrolment()
        try:
            recipe = self._fitted(enrolment, extending)
        except UnlearntDeviceError:
            if not self.roster.own_model:
                raise
            log.info("The recipe %s must be trained again for these devices", self.roster.recipe)
            self.model = None
            recipe = self._fitted(enrolment, None)
        self.recipe = self._calibrated(recipe)
        discovered = [device.discovered for device in self.roster.devices]
        self.roster = replace(
            self.roster, owners=find_owners(enrolment.frames.claimed, enrolment.labels, discovered)
        )

    def append(self, added: Held) -> bool:
        """Add the roster's last devices without reading the others' frames, if the recipe can."""
        if self.recipe.needs.old_frames:
            return False
        labels = self.labels(added)
        extended = self.recipe.extended(Enrolment(added.frames, labels), self.settings(), int(labels.min()))
        self.recipe, self._appended = extended, added
        owners = find_owners(added.frames.claimed, labels, [False] * len(self.roster.devices))
        self.roster = replace(self.roster, owners=owners | self.roster.owners)
        return True

    @contextmanager
    def commit(self, summary: str) -> Iterator[sqlite3.Connection]:
        """Write the draft as a new version. The body of the `with` runs in the same transaction."""
        version = replace(self.base, roster=self.roster)
        new_fit = self.refitted or self._appended is not None
        model = storage.dump(self.model) if new_fit and self.model else None
        fit = storage.dump(self.recipe) if new_fit and self.roster.devices else None
        moves = self._moves() if new_fit else []
        with self._database.writing() as connection:
            self._check(connection)
            if not self.base.id:
                history.append(connection, "created", self.base)
            if new_fit:
                version = replace(
                    version, model=history.store_blob(connection, model) if model else None, fit=None
                )
            number = history.append(connection, summary, version)
            if fit:
                history.store_fit(connection, number, fit, self.recipe.state_version)
            for role, held in moves:
                frame_store.move(connection, held, role, number)
            history.prune(connection)
            yield connection

    def save(self, summary: str) -> None:
        with self.commit(summary):
            pass

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._database.reading() as connection:
            self._check(connection)
            yield connection

    def _check(self, connection: sqlite3.Connection) -> None:
        if history.present_id(connection) != self.base.id:
            raise OutdatedError

    def _blob(self, digest: bytes | None) -> bytes | None:
        if digest is None:
            return None
        with self.reading() as connection:
            return history.read_blob(connection, digest)

    def _fitted(self, enrolment: Enrolment, extending: Recipe | None) -> Recipe:
        recipe_type, _ = find_recipe(self.roster.recipe)
        settings = with_model(recipe_type, enrolment, self.settings())
        if settings.model is not self.model:
            self.model, self.roster = settings.model, replace(self.roster, own_model=True)
        if extending:
            return extending.extended(enrolment, settings, len(self.base.roster.devices))
        return recipe_type.fit(enrolment, settings)

    def _calibrated(self, recipe: Recipe) -> Recipe:
        if not len(self.calibration):
            return recipe
        if not recipe.can("calibrated"):
            log.warning("The recipe %s does not use the stored receiver calibrations", self.roster.recipe)
            return recipe
        return recipe.calibrated(Enrolment(self.calibration.frames, self.labels(self.calibration)))

    def _moves(self) -> list[tuple[Role, Held]]:
        if self._appended is not None:
            return [(Role.ENROLLED, self._appended)]
        removed, placed = [], []
        for role, now in ((Role.ENROLLED, self.enrolled), (Role.CALIBRATION, self.calibration)):
            before = self.stored(role)
            places = set(zip(before.digests, before.keys.tolist(), before.frames.receiver, strict=True))
            present = zip(now.digests, now.keys.tolist(), now.frames.receiver, strict=True)
            removed.append((Role.REMOVED, before[~before.among(now)]))
            placed.append((role, now[np.array([place not in places for place in present], bool)]))
        return removed + placed
