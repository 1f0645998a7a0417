"""Enrolment and identification as a scikit-learn estimator, on arrays and with no file."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from emitprint.errors import UsageError
from emitprint.inputs import Reading, conform, tuning_of
from emitprint.io.frames import Frames
from emitprint.judging.addresses import find_owners
from emitprint.judging.judge import Judge
from emitprint.judging.screening import only, screen
from emitprint.judging.verdicts import Verdicts
from emitprint.openset.scores import Scores
from emitprint.recipes import DEFAULT_RECIPE
from emitprint.recipes.fitting import ModelOrPath, as_model, prepare, with_model
from emitprint.recipes.recipe import DEFAULT_FRR, DEFAULT_SEED, Enrolment

_REJECTED = np.array(-1)


class Identifier(ClassifierMixin, BaseEstimator):
    """Names the enrolled transmitter of each frame, or rejects the frame.

    Every method takes complex (n, length) samples, real (n, length, 2) samples, or `Frames`.

    Parameters
    ----------
    recipe : the method, with any options, such as "default" or "vq:size=paper".
    frr : the share of an enrolled device's frames that may be rejected.
    model : a trained encoder or its file. A recipe that needs one and has none trains it in `fit`.
    sample_rate : of plain arrays. At 1, offsets are measured in cycles a sample.
    unknown_label : what `predict` gives a rejected frame; by default -1 among numbers, else "unknown".
    seed : for every random choice.

    Attributes
    ----------
    classes_ : the enrolled labels, sorted.
    recipe_ : the fitted recipe.
    """

    def __init__(
        self,
        recipe: str = DEFAULT_RECIPE,
        *,
        frr: float = DEFAULT_FRR,
        model: ModelOrPath | None = None,
        sample_rate: float = 1.0,
        unknown_label: Any = None,
        seed: int = DEFAULT_SEED,
    ) -> None:
        self.recipe = recipe
        self.frr = frr
        self.model = model
        self.sample_rate = sample_rate
        self.unknown_label = unknown_label
        self.seed = seed

    def fit(
        self, iq: Any, y: Any = None, *, receiver: Any = None, day: Any = None, unlabelled: Any = None
    ) -> Self:
        """Enrol frames of the devices `y`. With `receiver` or `day` the threshold allows for such shifts."""
        recipe_type, settings = prepare(self.recipe, self.frr, self.seed, as_model(self.model))
        frames = iq if isinstance(iq, Frames) else Frames.of(iq, self.sample_rate)
        shifts = {
            name: column for name, column in (("receiver", receiver), ("day", day)) if column is not None
        }
        frames, usable = screen(frames.with_columns(**shifts))
        devices = np.asarray(frames.device.tolist() if y is None else y)
        if devices.shape != (len(frames),) or None in devices:
            raise UsageError(f"each of the {len(frames)} frames needs a device label")
        if not usable.any():
            raise UsageError("there is no usable frame to enrol")
        self.classes_, labels = np.unique(devices[usable], return_inverse=True)
        self._answers = self._with_unknown(self.classes_)
        self._reading = Reading(frames.signal, tuning_of(frames))
        enrolment = Enrolment(conform(only(frames, usable), self._reading), labels)
        if unlabelled is not None:
            enrolment = replace(enrolment, unlabelled=only(*screen(self._frames(unlabelled))))
        self.recipe_ = recipe_type.fit(enrolment, with_model(recipe_type, enrolment, settings))
        owners = find_owners(enrolment.frames.claimed, labels, [False] * len(self.classes_))
        self._judge = Judge(self.recipe_, self.classes_.tolist(), [True] * len(self.classes_), owners)
        return self

    def predict(self, iq: Any) -> np.ndarray:
        """Each frame's device, or the unknown label."""
        scores = self._scores(iq)[1]
        return self._answers.take(np.where(scores.accepted, scores.nearest, _REJECTED))

    def nearest(self, iq: Any) -> np.ndarray:
        """Each frame's best match, accepted or not; the unknown label only where nothing can be measured."""
        nearest = self._scores(iq)[1].nearest
        return self._answers[nearest]

    def unknown_score(self, iq: Any) -> np.ndarray:
        """Rises as a frame looks less like any enrolled device; infinite where nothing can be measured."""
        scores = self._scores(iq)[1]
        return np.where(scores.nearest < 0, np.inf, scores.score)

    def identify(self, iq: Any, *, fuse: str | None = None, explain: bool = False) -> Verdicts:
        """Full verdicts, as a registry gives them."""
        frames, scores = self._scores(iq, fuse)
        return self._judge.verdicts(frames, scores, explain)

    def _scores(self, iq: Any, fuse: str | None = None) -> tuple[Frames, Scores]:
        if not hasattr(self, "_judge"):
            raise NotFittedError("call fit before using this Identifier")
        return self._judge.scores(self._frames(iq), fuse)

    def _frames(self, iq: Any) -> Frames:
        if isinstance(iq, Frames):
            return conform(iq, self._reading)
        assert self._reading.working
        return Frames.anonymous(iq, self._reading.working.sample_rate, self._reading.signal)

    def _with_unknown(self, classes: np.ndarray) -> np.ndarray:
        numeric = classes.dtype.kind in "iuf"
        unknown = (-1 if numeric else "unknown") if self.unknown_label is None else self.unknown_label
        if unknown in classes.tolist():
            raise UsageError(
                f"{unknown!r} is both a device and the label of rejected frames; set unknown_label"
            )
        alike = numeric != isinstance(unknown, str)
        return np.array([*classes.tolist(), unknown], None if alike else object)
