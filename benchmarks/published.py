"""The figures of docs/dpr.md and docs/vq.md: both published methods, trained from nothing.

python benchmarks/published.py DATA [--seeds 5] [--jobs 16] [--recipes dpr vq vq:size=paper]

DATA holds testbed/enroll.npz and testbed/test.npz. `vq` also runs in its paper's setting, simulated.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from emitprint.io.frames import Frames
from emitprint.metrics import (
    STRANGER,
    adjusted_rand_index,
    match_groups,
    new_device_accuracy,
    open_set_metrics,
)
from emitprint.recipes import find_recipe
from emitprint.recipes.recipe import DEFAULT_FRR, Enrolment, Recipe, Settings
from emitprint.simulate import Site
from emitprint.specs import spec_name

FIRST_SEED = 42
Figures = dict[str, float]


@dataclass(frozen=True)
class Experiment:
    """Devices are numbered, and the enrolled ones come first."""

    pretraining: Frames
    enrolment: Frames
    scored: Frames  # for the open-set figures
    heard: Frames  # those rejected are the buffer for discovery
    later: Frames  # for the accuracies around discovery
    frr: float


def numbers(frames: Frames) -> np.ndarray:
    return np.array([int(name.removeprefix("tx")) for name in frames.device])


def testbed(data: Path) -> Experiment:
    """New receivers and a new day. Alternate test frames serve discovery and the accuracies after it."""
    files = (np.load(data / "testbed" / name) for name in ("enroll.npz", "test.npz"))
    enrolment, test = (Frames.of(file["iq"], file["sample_rate"], device=file["device"]) for file in files)
    return Experiment(enrolment, enrolment, test, test[::2], test[1::2], DEFAULT_FRR)


def paper_setting(seed: int, snr_db: float) -> Experiment:
    """One receiver and day: 50 devices to pretrain on, 10 of them enrolled, and 7 never seen."""
    site = Site("wifi", seed=seed, snr_db=snr_db)
    known = site.frames(10, 15, take=2)
    heard, later = (Frames.join([known, site.frames(range(50, 57), 25, take=take)]) for take in (3, 4))
    return Experiment(site.frames(50, 72), site.frames(10, 35, take=1), heard, heard, later, 0.05)


def discovery(recipe: Recipe, experiment: Experiment, settings: Settings) -> Figures:
    """Cluster the rejected frames, enrol the groups, and name later frames without rejecting any."""
    enrolment = Enrolment(experiment.enrolment, numbers(experiment.enrolment))
    first_new = enrolment.device_count
    rejected = experiment.heard[~recipe.score(experiment.heard).accepted]
    groups = recipe.cluster(rejected, enrolment, settings)
    found = groups >= 0
    frames = Frames.join([enrolment.frames, rejected[found]])
    enlarged = Enrolment(frames, np.concatenate([enrolment.labels, first_new + groups[found]]))
    named = recipe.extended(enlarged, settings, first_new).score(experiment.later).nearest

    strangers = numbers(rejected) >= first_new
    matching = match_groups(numbers(rejected)[strangers], groups[strangers])
    truth = numbers(experiment.later)
    unseen = truth >= first_new
    new = new_device_accuracy(truth[unseen], named[unseen] - first_new, matching) or 0.0
    after = float(np.mean(named[~unseen] == truth[~unseen]))
    return {
        "groups": groups.max(initial=-1) + 1,
        "ari": adjusted_rand_index(numbers(rejected), groups) or 0.0,
        "new": new,
        "after": after,
        "total": float(np.average([new, after], weights=[unseen.sum(), (~unseen).sum()])),
    }


def run(spec: str, experiment: Experiment, seed: int) -> dict[str, Figures]:
    recipe_type, options = find_recipe(spec)
    settings = Settings(options, experiment.frr, seed)
    started = time.perf_counter()
    model = recipe_type.train(Enrolment(experiment.pretraining, numbers(experiment.pretraining)), settings)
    seconds = time.perf_counter() - started
    settings = replace(settings, model=model)
    enrolment = Enrolment(experiment.enrolment, numbers(experiment.enrolment))
    recipe = recipe_type.fit(enrolment, settings)
    truth = numbers(experiment.scored)
    truth[truth >= enrolment.device_count] = STRANGER
    metrics = open_set_metrics(truth, *recipe.score(experiment.scored))
    figures = {name: getattr(metrics, name) for name in ("closed", "auroc", "oscr", "frr", "urr")}
    scored = experiment.scored
    noise = np.random.default_rng(seed).normal(size=(500, scored.width, 2))
    figures["noise accepted"] = recipe.score(Frames.of(noise, scored.sample_rate)).accepted.mean()
    results = {"open set": figures | {f"seconds training on {model.card.training['device']}": seconds}}
    results["OSRWC on"] = discovery(recipe, experiment, settings)
    if spec_name(spec) == "vq":
        unweighted = replace(settings, options=replace(options, osrwc=False))
        results["OSRWC off"] = discovery(recipe, experiment, unweighted)
    return results


def report(titles: list[str], results: list[dict[str, Figures]]) -> None:
    rows: dict[str, list[Figures]] = defaultdict(list)
    for title, result in zip(titles, results, strict=True):
        for part, figures in result.items():
            rows[f"{title}, {part}"].append(figures)
    for title, runs in rows.items():
        columns = {name: [figures[name] for figures in runs] for name in runs[0]}
        cells = (f"{name} {np.mean(values):.3f} ({np.std(values):.3f})" for name, values in columns.items())
        print(f"{title}: {'  '.join(cells)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipes", nargs="+", default=["dpr", "vq"])
    parser.add_argument("--only", choices=["testbed", "paper"], help="one setting instead of both")
    parser.add_argument("--seeds", type=int, default=1, help="figures are means, with deviations in brackets")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--snr", type=float, default=30, help="dB, in the paper's setting")
    arguments = parser.parse_args()

    tasks = []
    for spec in arguments.recipes:
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
            if arguments.only != "paper":
                tasks.append((f"{spec}, testbed", spec, testbed(arguments.data), seed))
            if arguments.only != "testbed" and spec_name(spec) == "vq":
                tasks.append((f"{spec}, paper's setting", spec, paper_setting(seed, arguments.snr), seed))
    results = Parallel(arguments.jobs)(delayed(run)(*task) for _, *task in tasks)
    report([title for title, *_ in tasks], results)


if __name__ == "__main__":
    main()
