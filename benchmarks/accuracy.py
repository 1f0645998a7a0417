"""The figures of docs/default-recipe.md: the default recipe when the receiver or the day changes.

python benchmarks/accuracy.py DATA [--simulated] [--ablation]

DATA holds testbed/ and ble/, and the sensors' recordings that sensors.py reads.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import sensors

import emitprint
from emitprint import Frames, Identifier
from emitprint.encoders.waveform import subspace
from emitprint.encoders.waveform.expectations import expectations
from emitprint.metrics import STRANGER, match_groups, new_device_accuracy, open_set_metrics
from emitprint.openset import grouped
from emitprint.openset.waveform import priors
from emitprint.openset.waveform.sessions import Sessions
from emitprint.openset.waveform.weighing import mixes
from emitprint.recipes import waveform_fitting
from emitprint.recipes.recipe import Enrolment, Recipe
from emitprint.signals.dsp import derotate
from emitprint.simulate import Site

MEASURES = ("closed", "auroc", "oscr", "frr", "urr", "h_score")
BUDGETS = (0.01, 0.03, 0.1)
GROUP_SIZES = (2, 3, 5, 10)
RECEIVER_COUNTS = (1, 2, 3, 6)
STRANGERS_TO_DISCOVER = 7
MISTUNING = -12e3  # Hz: 5 ppm at 2.4 GHz, as a cheap receiver may be off
SEEDS = range(100, 112)
STRONG_DB = 30.0


def split(folder: Path) -> tuple[Frames, Frames]:
    return emitprint.load(folder / "enroll.npz").frames(), emitprint.load(folder / "test.npz").frames()


def bare(frames: Frames, **columns: Any) -> Frames:
    """The samples, without what a user would not know."""
    return Frames.of(frames.iq, frames.sample_rate, frequency=frames.frequency, **columns)


def labels(identifier: Identifier, frames: Frames) -> np.ndarray:
    number = {name: label for label, name in enumerate(identifier.classes_)}
    return np.array([number.get(name, STRANGER) for name in frames.device])


def measures(
    identifier: Identifier, test: Frames, groups: np.ndarray | None = None, recipe: Recipe | None = None
) -> np.ndarray:
    """With another `recipe`, frames name their receiver."""
    truth = labels(identifier, test)
    if groups is not None:
        truth, scores = truth[grouped.first_rows(groups)], identifier.recipe_.fuse(bare(test), groups)
    else:
        scores = recipe.score(test) if recipe else identifier.recipe_.score(bare(test))
    metrics = open_set_metrics(truth, *scores)
    return np.array([getattr(metrics, name) for name in MEASURES], float)


def each_unknown_in_turn(enrolment: Frames, test: Frames, recipe: str = "default") -> np.ndarray:
    fits = (
        Identifier(recipe).fit(enrolment[enrolment.device != name]) for name in np.unique(enrolment.device)
    )
    return np.mean([measures(identifier, test) for identifier in fits], axis=0)


def heading(title: str) -> None:
    print(f"\n| {title} | {' | '.join(MEASURES)} |\n|---|{'---|' * len(MEASURES)}")


def row(title: str, values: np.ndarray) -> None:
    print(f"| {title} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)


def main_table(data: Path) -> None:
    enrolment, test = split(data / "testbed")
    began = time.process_time()
    identifier = Identifier().fit(enrolment)
    print(f"Fitting the testbed took {time.process_time() - began:.1f} s of CPU time.")
    heading("Data")
    row("testbed", measures(identifier, test))
    row(
        "testbed, without receiver and day",
        measures(Identifier().fit(bare(enrolment), enrolment.device), test),
    )
    row("ble, each device unknown in turn", each_unknown_in_turn(*split(data / "ble")))

    heading("Testbed")
    for budget in BUDGETS:
        row(f"`--frr {budget}`", measures(Identifier(frr=budget).fit(enrolment), test))
    cells = grouped.numbered(test.group)
    order = np.argsort(cells, kind="stable")
    place = np.arange(len(test)) - np.searchsorted(cells[order], cells[order])
    for size in GROUP_SIZES:
        whole = place < np.bincount(cells)[cells[order]] // size * size
        row(
            f"fused, {size} a group", measures(identifier, test[order[whole]], np.arange(whole.sum()) // size)
        )

    heading("Receivers enrolled, and scored on the new day")
    receivers = np.unique(enrolment.receiver)
    for count in RECEIVER_COUNTS:
        chosen = [np.roll(receivers, -first)[:count] for first in range(len(receivers))]
        runs = [
            measures(
                Identifier().fit(enrolment[np.isin(enrolment.receiver, some)]),
                test[np.isin(test.receiver, some)],
            )
            for some in chosen
        ]
        row(str(count), np.mean(runs, axis=0))

    heading("New receivers")
    new = test[~np.isin(test.receiver, np.unique(enrolment.receiver))]
    calibration(identifier, new, "enrolled on nine")
    calibration(
        identifier,
        replace(new, iq=derotate(new.iq, np.full(len(new), MISTUNING / new.sample_rate))),
        "12 kHz added",
    )
    first = enrolment.receiver[0]
    calibration(Identifier().fit(enrolment[enrolment.receiver == first]), new, "enrolled on one")
    discovery(enrolment, test)


def calibration(identifier: Identifier, test: Frames, title: str) -> None:
    """Half of the enrolled devices calibrate each receiver; the other half and the strangers are scored."""
    truth = labels(identifier, test)
    before, after = [], []
    for half in (0, 1):
        used = (truth != STRANGER) & (truth % 2 == half)
        calibrated = identifier.recipe_.calibrated(Enrolment(test[used], truth[used]))
        before.append(measures(identifier, test[~used]))
        after.append(measures(identifier, test[~used], recipe=calibrated))
    row(title, np.mean(before, axis=0))
    row(f"{title}, calibrated", np.mean(after, axis=0))


def discovery(enrolment: Frames, test: Frames) -> None:
    """Identify the even rows, discover, and name the odd rows."""
    known, names = np.unique(enrolment.device), np.unique(test.device)
    strangers = np.setdiff1d(names, known)[:STRANGERS_TO_DISCOVER]
    print("\n| Strangers present | Found | New-device accuracy | Enrolled named rightly |\n|---|---|---|---|")
    for present in (strangers, strangers[:1], strangers[:0]):
        heard = np.isin(test.device, [*known, *present])
        even = np.arange(len(test)) % 2 == 0
        first, later = test[heard & even], test[heard & ~even]
        with (
            tempfile.TemporaryDirectory() as folder,
            emitprint.Registry(Path(folder) / "site.db") as registry,
        ):
            registry.enroll(enrolment)
            registry.identify(bare(first))
            found = {device.device: number for number, device in enumerate(registry.discover())}
            named_first, named = (
                registry.identify(bare(part), remember=False).nearest for part in (first, later)
            )
        groups_first, groups = (
            np.array([found.get(name, -1) for name in part]) for part in (named_first, named)
        )
        matching = match_groups(np.searchsorted(names, first.device), groups_first)
        new = np.isin(later.device, present)
        accuracy = new_device_accuracy(np.searchsorted(names, later.device[new]), groups[new], matching)
        kept = np.mean(named[~new] == later.device[~new])
        shown = "" if accuracy is None else f"{accuracy:.3f}"
        print(f"| {len(present)} | {len(found)} | {shown} | {kept:.3f} |")


def simulated_table() -> None:
    """Ten devices enrolled with 36 frames each, and five strangers, at 20 dB."""
    days = [{"days": [day]} for day in range(4, 10)]
    conditions: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {
        "same session": ({"packets": 36}, [{"take": take} for take in range(1, 7)]),
        "one day, then others": ({"packets": 36}, days),
        "one day at 30 dB, then others": ({"packets": 36, "snr_db": STRONG_DB}, days),
        "three days, then others": ({"packets": 12, "days": 3}, days),
        "six receivers, then others on other days": (
            {"packets": 6, "receivers": 6},
            [{"receivers": [6 + number], **day} for number, day in enumerate(days)],
        ),
    }
    heading("Simulated")
    for signal, equalised in (
        ("wifi", False),
        ("wifi", True),
        ("lora", False),
        ("adsb", False),
        ("ble", False),
    ):
        for title, (first, then) in conditions.items():
            runs = []
            for site in (Site(signal, seed) for seed in SEEDS):
                session = dict(first)
                near = replace(site, snr_db=session.pop("snr_db", site.snr_db))
                identifier = Identifier().fit(near.frames(10, equalised=equalised, **session))
                later = Frames.join([site.frames(15, 5, equalised=equalised, **session) for session in then])
                runs.append(measures(identifier, later))
            row(f"{signal}{', equalised' * equalised}: {title}", np.mean(runs, axis=0))


def ablations() -> Iterator[tuple[str, str, AbstractContextManager[Any]]]:
    """A title, a recipe, and a patch that takes one part of the method out."""

    def evenly_noisy(self: subspace.Subspace, vectors: np.ndarray) -> subspace.Reading:
        position = self.split(vectors - self.mean)[0]
        return subspace.Reading(position, np.ones_like(position))

    def without_flaws(*arguments: Any) -> Any:
        found = expectations(*arguments)
        return found._replace(flaws={"none": found.nuisances[:0]})

    def without_paths(*arguments: Any) -> Any:
        found = expectations(*arguments)
        return found._replace(paths=found.paths[:0])

    def without_traces(names: list[str], **facts: Any) -> Any:
        return [mix for mix in mixes(names, **facts) if not mix.traces]

    def held_out_at_random(frames: Frames, devices: np.ndarray) -> Any:
        order = np.random.default_rng(0).permutation(len(devices))
        shuffled = sessions(bare(frames), devices[order])
        back = np.argsort(order)
        folds = [fold[back] for fold in shuffled.folds]
        return replace(
            shuffled, numbers=shuffled.numbers[back], folds=folds, paths=sessions(frames, devices).paths
        )

    sessions = Sessions.of
    yield "everything", "default", nullcontext()
    yield "waveform view alone", "default:views=waveform", nullcontext()
    yield "profile view alone", "default:views=profile", nullcontext()
    yield "spectrogram view alone", "default:views=spectrogram", nullcontext()
    yield "no traces", "default", mock.patch.object(waveform_fitting, "mixes", without_traces)
    yield "one noise level for each frame", "default", mock.patch.object(subspace, "_BAND_SIZE", 1 << 30)
    yield (
        "one noise level for all frames",
        "default",
        mock.patch.object(subspace.Subspace, "read", evenly_noisy),
    )
    yield "no physical prior", "default", mock.patch.object(waveform_fitting, "expectations", without_flaws)
    yield "no modelled echoes", "default", mock.patch.object(waveform_fitting, "expectations", without_paths)
    yield (
        "no drift",
        "default",
        mock.patch.multiple(priors, _DRIFT=0, _CARRIER_DRIFT=0, _LEAST_CARRIER_DRIFT=0),
    )
    yield (
        "frames held out at random",
        "default",
        mock.patch.object(Sessions, "of", held_out_at_random),
    )


def ablation_table(data: Path) -> None:
    (enrolment, test), ble = split(data / "testbed"), split(data / "ble")
    shown = [MEASURES.index(name) for name in ("closed", "auroc", "frr", "h_score")]
    print("\n| Method | Testbed closed, auroc, frr, h_score | The same on BLE |\n|---|---|---|")
    for title, recipe, patch in ablations():
        with patch:
            found = measures(Identifier(recipe).fit(enrolment), test), each_unknown_in_turn(*ble, recipe)
        cells = (", ".join(f"{value:.3f}" for value in part[shown]) for part in found)
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--simulated", action="store_true", help="also each signal of the simulator")
    parser.add_argument("--ablation", action="store_true", help="also the method without each of its parts")
    arguments = parser.parse_args()
    main_table(arguments.data)
    print("\n| Sensors | |\n|---|---|")
    for name, value in sensors.figures(arguments.data).items():
        print(f"| {name} | {value:.3g} |")
    if arguments.simulated:
        simulated_table()
    if arguments.ablation:
        ablation_table(arguments.data)


if __name__ == "__main__":
    main()
