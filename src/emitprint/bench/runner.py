"""Runs a plan: hashes its packets, trains each shared model once, then tries every recipe on every run."""

from __future__ import annotations

import hashlib
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec

from emitprint import __version__
from emitprint.bench import tasks
from emitprint.bench.data import Part, is_simulated
from emitprint.bench.methods import groundwork
from emitprint.bench.plan import Run
from emitprint.bench.results import Folder, Heading, Result, key_of
from emitprint.errors import MissingExtraError
from emitprint.progress import track
from emitprint.recipes import find_recipe
from emitprint.workers import Outcome, Workers, prepare_output

log = logging.getLogger(__name__)

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

# These say which runs there are, or how they are shown, and have no bearing on any one of them.
_NOT_OF_A_RUN = {"about", "splits", "recipes", "options", "sweep", "published"}


@dataclass
class Attempt:
    """One recipe on one run. Without a result, it failed."""

    run: Run
    recipe: str
    result: Result | None = None
    failure: str | None = None


def run_bench(runs: Sequence[Run], out: Path, workers: Workers) -> list[Attempt]:
    """What `out` already holds is not run again. A failure is logged as an error, and the rest goes on."""
    needs_training = any(find_recipe(spec)[0].needs.model for run in runs for spec in run.recipes.values())
    if needs_training and not workers.cluster and not (find_spec("torch") and find_spec("onnx")):
        raise MissingExtraError("Every recipe but default", "train")
    prepare_output(out)
    folder = Folder(out)
    attempts = [Attempt(run, recipe) for run in runs for recipe in run.recipes]
    parts = list(dict.fromkeys(part for run in runs for part in run.split.parts))
    hashes = dict(_tracked("Reading", workers, tasks.hash_part, parts, len(parts)))
    pending: dict[str, tuple[Attempt, tasks.Trial, tasks.Training | None]] = {}
    for attempt in attempts:
        if failures := [hashes[part].failure for part in attempt.run.split.parts if hashes[part].failure]:
            attempt.failure = failures[0]
            continue
        trial, training = _tasks_of(attempt, hashes)
        attempt.result = folder.result(trial.heading)
        if attempt.result is None:
            pending[trial.heading.key] = attempt, trial, training
    if finished := sum(attempt.result is not None for attempt in attempts):
        log.info("%d of %d results are already in %s", finished, len(attempts), out)

    untrained = _train([training for _, _, training in pending.values() if training], folder, workers)

    def trials() -> Iterator[tasks.Trial]:
        for attempt, trial, training in pending.values():
            if training and training.key in untrained:
                attempt.failure = untrained[training.key]
            else:
                yield replace(trial, shared=folder.model(training.key) if training else None)

    for trial, outcome in _tracked("Scoring", workers, tasks.try_recipe, trials(), len(pending)):
        attempt = pending[trial.heading.key][0]
        attempt.failure = outcome.failure
        if outcome.result:
            attempt.result = replace(outcome.result, warnings=[text for _, text in outcome.messages])
            folder.keep_result(attempt.result)
            log.info("Finished %s on %s", attempt.recipe, attempt.run.name)
    _log_failures(attempts)
    return attempts


def _train(wanted: Iterable[tasks.Training], folder: Folder, workers: Workers) -> dict[str, str]:
    """Put the models that `folder` lacks there. Gives the cause of each failure, by key."""
    missing = [task for task in {task.key: task for task in wanted}.values() if not folder.model(task.key)]
    failures = {}
    for done, (task, outcome) in enumerate(_tracked("Training", workers, tasks.train, missing, len(missing))):
        for level, text in outcome.messages:
            log.log(min(level, logging.WARNING), "Training %s: %s", task.spec, text)
        if outcome.result:
            folder.keep_model(task.key, outcome.result)
            log.info("Trained %s (%d of %d)", task.spec, done + 1, len(missing))
        else:
            failures[task.key] = str(outcome.failure)
    return failures


def _tracked(
    title: str, workers: Workers, work: Callable[[TaskT], ResultT], todo: Iterable[TaskT], total: int
) -> Iterator[tuple[TaskT, Outcome[ResultT]]]:
    with track(title, total) as advance:
        for finished in workers.spread(work, todo):
            advance(1)
            yield finished


def _tasks_of(
    attempt: Attempt, hashes: Mapping[Part, Outcome[str]]
) -> tuple[tasks.Trial, tasks.Training | None]:
    def hashed(parts: Iterable[Part]) -> tasks.Hashed:
        return tuple((part, str(hashes[part].result)) for part in parts)

    def digest(parts: Iterable[Part]) -> str:
        return key_of([hashes[part].result for part in parts])

    run, split, spec = attempt.run, attempt.run.split, attempt.run.recipes[attempt.recipe]
    simulated = is_simulated(split.enrolment[0])
    idle = _NOT_OF_A_RUN if simulated else {*_NOT_OF_A_RUN, "simulation"}
    settings = {name: value for name, value in msgspec.to_builtins(run.protocol).items() if name not in idle}
    settings |= {"split": run.number, "point": run.point, "recipe": spec}
    data_hash = digest(split.parts)
    key = key_of(run.name, attempt.recipe, settings, data_hash, _code(spec))
    heading = Heading(run.name, attempt.recipe, key, split.seed, simulated, data_hash, settings)
    scored = hashed(split.test), hashed(split.shifted), hashed(split.held_out)
    trial = tasks.Trial(heading, spec, run.protocol.frr, None, hashed(split.enrolment), scored)
    if (shared := groundwork(spec)) is None:
        return trial, None
    parts = split.enrolment if shared.on_enrolled else split.pretraining or split.enrolment
    key = key_of(shared.spec, split.seed, digest(parts), _code(shared.spec))
    return trial, tasks.Training(key, shared.spec, split.seed, hashed(parts))


@cache
def _code(spec: str) -> tuple[str, str]:
    """Tells versions of a recipe apart, for the sake of whoever is still editing their own."""
    return __version__, hashlib.sha256(Path(inspect.getfile(find_recipe(spec)[0])).read_bytes()).hexdigest()


def _log_failures(attempts: Iterable[Attempt]) -> None:
    by_cause: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        if attempt.failure:
            by_cause.setdefault(attempt.failure, []).append(attempt)
    for cause, (first, *others) in by_cause.items():
        more = f", and {len(others)} more" if others else ""
        log.error("%s failed on %s%s: %s", first.recipe, first.run.name, more, cause)
