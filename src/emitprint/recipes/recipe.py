"""The contract between a fingerprinting method and everything that uses one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from emitprint.encoders.model import Model
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.openset import grouped
from emitprint.openset.scores import Scores
from emitprint.specs import NoOptions

DEFAULT_FRR = 0.03
DEFAULT_SEED = 42
MIN_GROUP = 5  # bursts that a stranger must send before it can become a device


@dataclass(frozen=True)
class Needs:
    model: bool = False  # a trained encoder; without one, `Recipe.train` is called first
    retraining: bool = False  # training again whenever the set of devices changes
    unlabelled: bool = False  # unlabelled frames to train on
    old_frames: bool = True  # the frames of the devices that it has, when it is `extended` by others


@dataclass(frozen=True)
class Enrolment:
    """Labelled frames, all finite and not silent. Labels run from 0 and each has at least one frame."""

    frames: Frames
    labels: np.ndarray
    unlabelled: Frames | None = None

    @property
    def device_count(self) -> int:
        return int(self.labels.max()) + 1


@dataclass(frozen=True)
class Settings:
    options: Any  # an instance of the recipe's `Options`
    frr: float = DEFAULT_FRR
    seed: int = DEFAULT_SEED
    model: Model | None = None
    checkpoint: Path | None = None  # where training keeps its progress, to resume after an interrupt


@dataclass(frozen=True)
class Findings:
    """What fitting learned, for the user."""

    set_aside: list[int] = field(default_factory=list)  # rows of the enrolment that were left out as strays
    separation: dict[str, float] = field(default_factory=dict)  # feature: spread between / within devices
    confusable: list[tuple[int, int]] = field(default_factory=list)  # labels that are hard to tell apart
    details: dict[str, Any] = field(default_factory=dict)  # title: a plain value, or a list of table rows


@dataclass(frozen=True)
class Deviation:
    """How far one feature lies from a device's enrolled value."""

    feature: str
    sigmas: float  # in units of the spread allowed for
    amount: float | None = None  # in `unit`, where the feature has one
    unit: str = ""


class Recipe(ABC):
    """An encoder, a scorer and a clusterer, fitted to one enrolment.

    A subclass is a dataclass whose fields are its fitted state, in types that `emitprint.storage` holds.
    It is never changed after fitting. Frames handed to it are finite, not silent and at the enrolment's
    rate, but of any width; no row's result may depend on another row or on padding.
    """

    Options: ClassVar[type[Any]] = NoOptions  # a dataclass, filled from `--recipe name:key=value`
    needs: ClassVar[Needs] = Needs()
    state_version: ClassVar[int] = 1  # raise it when fields change meaning: registries then fit again

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        """Train the encoder that `fit` will find in `settings.model`."""
        raise UsageError("this recipe has no encoder to train; choose one that has, such as vq or dpr")

    @classmethod
    @abstractmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self: ...

    def extended(self, enrolment: Enrolment, settings: Settings, first_new: int) -> Self:
        """Add the devices labelled `first_new` and up.

        `enrolment` holds old and new frames. Unless the recipe `needs.old_frames`, a very large registry
        passes the new ones alone.
        """
        return self.fit(enrolment, settings)

    @abstractmethod
    def embed(self, frames: Frames) -> np.ndarray:
        """Fingerprints (rows, dimensions), for maps."""

    @abstractmethod
    def score(self, frames: Frames) -> Scores: ...

    @abstractmethod
    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        """A new-device number from 0 for each unknown frame, or -1 where it belongs to none yet."""

    def fuse(self, frames: Frames, groups: np.ndarray) -> Scores:
        """One result for each group number from 0: the commonest match, the mean score, the majority."""
        single = self.score(frames)
        count = int(groups.max()) + 1
        measured = single.nearest >= 0
        members = groups[measured]
        sizes = np.bincount(members, minlength=count)
        pairs, votes = np.unique([members, single.nearest[measured]], axis=1, return_counts=True)
        voters, winners = pairs[:, grouped.heaviest(votes, pairs[0])]
        nearest = np.full(count, -1)
        nearest[voters] = winners
        with np.errstate(invalid="ignore"):
            score = np.bincount(members, single.score[measured], count) / sizes
        return Scores(nearest, score, 2 * np.bincount(members, single.accepted[measured], count) > sizes)

    @classmethod
    def can(cls, method: Literal["explain", "calibrated"]) -> bool:
        """Whether the recipe has its own `method`, where this class only refuses."""
        return getattr(cls, method) is not getattr(Recipe, method)

    def findings(self) -> Findings:
        return Findings()

    def explain(self, frames: Frames, labels: np.ndarray) -> list[list[Deviation]]:
        """For each frame, how far each feature lies from the device `labels` names, largest first."""
        raise UsageError("this recipe has no named features; the default recipe has")

    def calibrated(self, sample: Enrolment) -> Self:
        """Learn the offset of each `sample.frames.receiver`; its labels are a subset of the enrolment's.

        The result removes that offset from frames that name the receiver.
        """
        raise UsageError("this recipe cannot be calibrated to a receiver; the default recipe can")
