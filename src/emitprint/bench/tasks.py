"""The three things that a worker does: hash packets, train a shared model, and try one recipe on one run."""

from __future__ import annotations

import platform
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, version

import numpy as np

from emitprint import __version__
from emitprint.bench import methods, scoring
from emitprint.bench.data import Part, digest_of, is_simulated
from emitprint.bench.results import Heading, Result, Trained
from emitprint.errors import EmitprintError
from emitprint.io.frames import Frames
from emitprint.openset.scores import Scores
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import DEFAULT_FRR

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "onnxruntime", "torch")

Hashed = tuple[tuple[Part, str], ...]  # parts, each with its digest


@dataclass(frozen=True)
class Training:
    key: str
    spec: str
    seed: int
    packets: Hashed


@dataclass(frozen=True)
class Trial:
    heading: Heading
    spec: str
    frr: float
    shared: Trained | None
    enrolment: Hashed
    scored: tuple[Hashed, Hashed, Hashed]  # test, shifted, held out


def hash_part(part: Part) -> str:
    return digest_of(part.read())


def train(task: Training) -> Trained:
    import emitprint.training.loop  # noqa: F401  # so that the clock does not time loading PyTorch

    enrolment = methods.enrolment_of(Frames.join([_read(*part) for part in task.packets]))[0]
    recipe, settings = prepare(task.spec, DEFAULT_FRR, task.seed, None)
    started = time.perf_counter()
    return Trained(recipe.train(enrolment, settings), time.perf_counter() - started)


def try_recipe(task: Trial) -> Result:
    enrolment, devices = methods.enrolment_of(_frames(task.enrolment))
    test = _frames(task.scored[0])
    shifted, held_out = (_frames(parts) if parts else None for parts in task.scored[1:])
    shared = task.shared.model if task.shared else None
    done = methods.predict(
        task.spec, task.frr, task.heading.seed, shared, enrolment, (test, shifted, held_out)
    )
    everything, scores = test, done.test
    if shifted is not None and done.shifted:
        everything = Frames.join([test, shifted])
        scores = Scores(*map(np.concatenate, zip(done.test, done.shifted, strict=True)))
    found = done.discovered
    return Result(
        **vars(task.heading),
        versions=_versions(),
        devices={"enrolled": devices, "strangers": sorted(set(test.device) - set(devices))},
        packets={"enrolment": len(enrolment.frames), "test": len(test), "held_out": len(held_out or ())},
        metrics=scoring.open_set(devices, test, done.test),
        shifts=scoring.by_shift(devices, enrolment.frames, everything, scores),
        discovery=scoring.discovery(devices, test, held_out, found) if found and held_out else {},
        cost={
            "training_seconds": done.training_seconds + (task.shared.seconds if task.shared else 0),
            "fit_seconds": done.fit_seconds,
            "discovery_seconds": found.seconds if found else None,
            "frames_per_second": done.frames_per_second,
            "flops": done.model.card.flops if done.model else None,
        },
        curves=scoring.curves(devices, test, done.test),
        warnings=[],
    )


@lru_cache(maxsize=4)  # the parts of one run, which the worker's next recipe will want too
def _frames(parts: Hashed) -> Frames:
    frames = Frames.join([_read(*part) for part in parts])
    frames.iq.flags.writeable = False
    return frames


def _read(part: Part, digest: str) -> Frames:
    frames = part.read()
    # Another make of processor may round a simulation differently, which is no fault.
    if not is_simulated(part) and digest_of(frames) != digest:
        raise EmitprintError("the data changed during the benchmark, or differs between the workers")
    return frames


@cache
def _versions() -> dict[str, str]:
    versions = {"emitprint": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
