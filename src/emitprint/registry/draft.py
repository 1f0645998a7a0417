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
from emitprint.registry import frame_store, history, unknowns
from emitprint.registry.database import Database
from emitprint.registry.frame_store import Held, Role

log = logging.getLogger(__name__)


class OutdatedError(Exception):
    """Another process changed the registry first, so the change must be worked out again."""


class Draft:
    """Starts as the registry's present version. Assign to it and `move` frames, `fit`, then `commit`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.base = history.EMPTY
        if database.exists():
            with database.reading() as connection:
                self.base = history.present(connection)
        self.roster = self.base.roster
        self.checkpoint = database.path.with_name(f"{database.path.name}.training")
        self._moves: list[tuple[Held, Role]] = []
        self._held: dict[Role, Held] = {}
        self._is_refitted = False
        self._new_fit: Recipe | None = None

    @property
    def enrolled(self) -> Held:
        return self.held(Role.ENROLLED)

    @property
    def calibration(self) -> Held:
        return self.held(Role.CALIBRATION)

    @cached_property
    def unknown(self) -> Held:
        if not self.base.id:
            return frame_store.no_frames(self.roster)
        with self.reading(piles=True) as connection:
            return unknowns.read(connection, self.base.roster)

    @cached_property
    def model(self) -> Model | None:
        content = self._blob(self.base.model)
        try:
            return None if content is None else storage.restore(content, Model)
        except ValueError as error:
            raise InputError(self._database.path, f"its model cannot be used: {error}") from error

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

    def require_devices(self) -> None:
        if not self.roster.devices:
            cause = (
                "no device is enrolled yet" if self._database.path.exists() else "there is no such registry"
            )
            raise InputError(self._database.path, f"{cause}; run enroll first")

    def burst_counts(self) -> Counter[int]:
        """Enrolled frames by device key, as the file has them."""
        with self.reading() as connection:
            return Counter(frame_store.count_by_device(connection, Role.ENROLLED))

    def held(self, role: Role) -> Held:
        """The frames that have `role` after the moves so far, in the order of the file."""
        if role not in self._held:
            held = frame_store.no_frames(self.roster)
            if self.base.id:
                with self.reading() as connection:
                    held = frame_store.read(connection, role, self.base.roster)
            for moved, target in self._moves:
                held = held.updated(moved) if target == role else held.without(moved)
            self._held[role] = held
        return self._held[role]

    def move(self, moved: Held, target: Role) -> None:
        """Give frames, stored or new, a role and the devices of their keys. This reads no other frame."""
        if len(moved):
            self._moves.append((moved, target))
            for role, held in self._held.items():
                self._held[role] = held.updated(moved) if target == role else held.without(moved)

    def labels(self, held: Held) -> np.ndarray:
        by_key = self.roster.labels_by_key()
        return np.array([by_key.get(key, -1) for key in held.keys.tolist()], int)

    def enrolment(self) -> Enrolment:
        enrolment = Enrolment(self.enrolled.frames, self.labels(self.enrolled))
        if find_recipe(self.roster.recipe)[0].needs.unlabelled:
            return replace(enrolment, unlabelled=self.unknown.without(self.enrolled).frames)
        return enrolment

    def settings(self) -> Settings:
        return prepare(self.roster.recipe, self.roster.frr, DEFAULT_SEED, self.model, self.checkpoint)[1]

    def fit(self, extending: Recipe | None = None) -> None:
        """Fit to the draft's frames, from scratch or by adding its last devices to `extending`.

        If that fails, the draft can still be committed, and is then fitted when it is next used.
        """
        populated = set(self.enrolled.keys.tolist())
        self.roster = replace(
            self.roster, devices=tuple(d for d in self.roster.devices if d.key in populated)
        )
        self.move(self.calibration[self.labels(self.calibration) < 0], Role.REMOVED)
        self._is_refitted, self._new_fit = True, None
        discovered = [device.discovered for device in self.roster.devices]
        owners = find_owners(self.enrolled.frames.claimed, self.labels(self.enrolled), discovered)
        self.roster = replace(self.roster, owners=owners)
        if not self.roster.devices:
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
        self.recipe = self._new_fit = self._calibrated(recipe)

    def fit_apart(self, added: Held) -> None:
        """Add the roster's last devices without reading the others' frames."""
        labels = self.labels(added)
        recipe = self.recipe.extended(Enrolment(added.frames, labels), self.settings(), int(labels.min()))
        self.recipe, self._new_fit, self._is_refitted = recipe, recipe, True
        owners = find_owners(added.frames.claimed, labels, [False] * len(self.roster.devices))
        self.roster = replace(self.roster, owners=owners | self.roster.owners)

    @contextmanager
    def commit(self, summary: str) -> Iterator[sqlite3.Connection]:
        """Write the draft as a new version. The body of the `with` runs in the same transaction."""
        version = replace(self.base, roster=self.roster)
        model = storage.dump(self.model) if self._is_refitted and self.model else None
        fit = storage.dump(self._new_fit) if self._new_fit else None
        with self._database.writing() as connection:
            self._check(connection)
            if not self.base.id:
                history.append(connection, "created", self.base)
            if self._is_refitted:
                version = replace(version, model=model and history.store_blob(connection, model), fit=None)
            number = history.append(connection, summary, version)
            if fit:
                history.store_fit(connection, number, fit, self.recipe.state_version)
            for held, role in self._moves:
                was_unknown = unknowns.discard(connection, held.short_digests)
                frame_store.move(connection, held, role, number, was_unknown)
            history.prune(connection)
            yield connection

    def save(self, summary: str) -> None:
        with self.commit(summary):
            pass

    @contextmanager
    def reading(self, piles: bool = False) -> Iterator[sqlite3.Connection]:
        with self._database.reading(piles) as connection:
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
