"""The figures of docs/default-sensors.md: the default recipe on sensors and remotes.

python benchmarks/sensors.py DATA [--simulated] [--groups] [--ablation] [--speed]

DATA holds tesla/, oregon/ and remote/. Each real file is judged by its lowest-scoring burst.
"""

from __future__ import annotations

import argparse
import csv
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import emitprint
from emitprint.encoders.physical.features import CARRIER, FEATURES
from emitprint.encoders.physical.table import Measurements, measure
from emitprint.io.frames import Frames, is_set
from emitprint.metrics import Metrics, open_set_metrics
from emitprint.openset import grouped
from emitprint.recipes.physical import PhysicalRecipe
from emitprint.recipes.recipe import Enrolment, Settings
from emitprint.simulate import Site, Spread
from emitprint.simulate.hardware import log_normal, normal
from emitprint.specs import NoOptions

SETTINGS = Settings(NoOptions())
RC_CLOCK = {"clock_ppm": Spread(0, 12000, 500, 200), "clock_ppm_per_c": Spread(-150, 60)}
CRYSTAL = {
    "carrier_ppm": Spread(0, 12, 0.3, 0.1),
    "carrier_ppm_per_c": Spread(-0.15, 0.1),
    "carrier_ppm_per_c2": Spread(0),
}
SLOW_START = {
    "rise_s": log_normal(15e-6, 0.2),
    "settle_hz": normal(2000, 700),
    "width_bias_s": normal(-20e-6, 6e-6),
}
MAKES = {
    "PWM, SAW": Site("ook"),
    "PPM, SAW, RC clock": Site("ook:code=ppm,chip_rate=3000", traits=RC_CLOCK),
    "Manchester, slow SAW": Site("ook:code=manchester,chip_rate=2048", traits=SLOW_START),
    "Manchester, crystal": Site("ook:code=manchester", traits=CRYSTAL),
    "FSK, synthesiser": Site("fsk"),
    "FSK, pulled crystal, RC clock": Site(
        "fsk:code=nrz,chip_rate=9600,deviation=25000",
        traits={**CRYSTAL, **RC_CLOCK, "deviation": log_normal(1, 0.03)},
    ),
}
LEVELS: tuple[dict[str, Any], ...] = (
    {"snr_db": 25},
    {"snr_db": 10},
    {"snr_db": 30, "level_dbfs": 5},
)  # clean, weak, clipped
SEEDS = range(100, 118)


@cache
def bursts_in(folder: Path) -> Frames:
    frames = emitprint.load(folder).frames()
    return frames[~is_set(frames.reason)]


def fitted(frames: Frames) -> tuple[PhysicalRecipe, Enrolment, list[str]]:
    names, labels = np.unique(frames.device, return_inverse=True)
    enrolment = Enrolment(frames, labels)
    return PhysicalRecipe.fit(enrolment, SETTINGS), enrolment, names.tolist()


def best_of_each_file(frames: Frames, score: np.ndarray) -> np.ndarray:
    return grouped.heaviest(-np.nan_to_num(score, nan=np.inf), grouped.numbered(frames.source))


def each_left_out(enrolled: Frames, later: Frames, by_file: bool) -> Iterator[tuple[Metrics, bool]]:
    """With each device unknown in turn: the metrics, and whether discovery finds that device alone."""
    for stranger in np.unique(enrolled.device):
        recipe, enrolment, names = fitted(enrolled[enrolled.device != stranger])
        scores = recipe.score(later)
        truth = np.array([names.index(name) if name in names else -1 for name in later.device])
        rows = best_of_each_file(later, scores.score) if by_file else np.arange(len(later))
        rejected = later[~scores.accepted & (scores.nearest >= 0)]
        groups = recipe.cluster(rejected, enrolment, SETTINGS)
        found = groups.max(initial=-1) == 0 and set(rejected.device[groups == 0]) == {stranger}
        yield open_set_metrics(truth[rows], *(column[rows] for column in scores)), bool(found)


def averaged(runs: list[tuple[Metrics, bool]]) -> dict[str, float]:
    keys = ("closed", "auroc", "frr", "urr", "h_score")
    means = {key: float(np.mean([getattr(metrics, key) for metrics, _ in runs])) for key in keys}
    return means | {"discovered": float(np.mean([found for _, found in runs]))}


def warm_and_cool(folder: Path) -> tuple[Frames, Frames]:
    """Each thermometer's four warmest files, and its six coolest."""
    with (folder / "decoded.csv").open(newline="") as table:
        celsius = {Path(row["file"]).name: float(row["temperature_c"]) for row in csv.DictReader(table)}
    frames = Frames.join([bursts_in(folder / "enroll"), bursts_in(folder / "test")])
    files = np.array([Path(source).name for source in frames.source])
    ranked = [
        sorted(set(files[frames.device == name]), key=lambda file: (celsius[file], file))
        for name in set(frames.device)
    ]
    warm, cool = np.concatenate([own[-4:] for own in ranked]), np.concatenate([own[:6] for own in ranked])
    return frames[np.isin(files, warm)], frames[np.isin(files, cool)]


def presses_accepted(data: Path) -> int:
    """Key presses with house codes B, C and D that pass as the remote, enrolled from code A."""
    presses = bursts_in(data / "remote")
    recipe, _, names = fitted(
        Frames.join([bursts_in(data / "oregon" / "enroll"), presses[presses.device == "A"]])
    )
    others = presses[presses.device != "A"]
    scores = recipe.score(others)
    return int(
        (scores.accepted & (scores.nearest == names.index("A")))[
            best_of_each_file(others, scores.score)
        ].sum()
    )


def figures(data: Path) -> dict[str, float]:
    """Every figure on the real recordings, by a name such as `tesla h_score`."""
    splits = {
        name: (bursts_in(data / name / "enroll"), bursts_in(data / name / "test"))
        for name in ("tesla", "oregon")
    }
    splits["oregon warm to cool"] = warm_and_cool(data / "oregon")
    # Two of these thermometers were seen over 6 C or more, and rose by 280 and 480 Hz for each degree colder.
    enrolled, later = splits["oregon"]
    splits["oregon 7 kHz higher"] = enrolled, later.with_columns(frequency=later.frequency + 7e3)
    found = {
        f"{name} {key}": value
        for name, split in splits.items()
        for key, value in averaged(list(each_left_out(*split, by_file=True))).items()
    }
    return found | {"remote presses accepted, of 12": presses_accepted(data)}


def population(site: Site, seed: int) -> tuple[Frames, dict[str, Frames]]:
    """Four devices: six bursts each to enrol at 22 C, and six in each condition. `seed % 9` sets levels."""
    first, then = (replace(site, seed=seed, **LEVELS[choice % 3]) for choice in (seed, seed // 3))
    return first.frames(4, 6, temperature=22).with_columns(group=None), {
        "same hour": first.frames(4, 6, take=1, temperature=22),
        "other days": then.frames(4, 2, days=[1, 2, 3]),
        "16 C colder": then.frames(4, 2, days=[4, 5, 6], temperature=6),
    }


def simulated(site: Site) -> dict[str, dict[str, float]]:
    runs: dict[str, list[tuple[Metrics, bool]]] = {}
    for seed in SEEDS:
        enrolled, conditions = population(site, seed)
        for name, later in conditions.items():
            runs.setdefault(name, []).extend(each_left_out(enrolled, later, by_file=False))
    return {name: averaged(results) for name, results in runs.items()}


def print_fused_and_calibrated() -> None:
    """Weak bursts, where fusing has noise to average; then a receiver that is 30 ppm off."""
    rejected: dict[int, list[float]] = {1: [], 3: [], 10: []}
    named: dict[str, list[float]] = {"before": [], "after": []}
    for seed in SEEDS:
        site = replace(MAKES["PWM, SAW"], seed=seed, snr_db=10)
        recipe, _, _ = fitted(site.frames(4, 6, temperature=22).with_columns(group=None))
        later = site.frames(4, 10, days=range(1, 7))
        cell, packet = np.divmod(np.arange(len(later)), 10)
        for size, shares in rejected.items():
            shares.append(1 - recipe.fuse(later[packet < size], cell[packet < size]).accepted.mean())
        attic = later.with_columns(receiver="attic", frequency=later.frequency * (1 + 30e-6))
        device, sample = cell // 6, cell % 6 == 0
        for name, used in zip(
            named, (recipe, recipe.calibrated(Enrolment(attic[sample], device[sample]))), strict=True
        ):
            scores = used.score(attic[~sample & (packet < 2)])
            named[name].append(np.mean(scores.accepted & (scores.nearest == device[~sample & (packet < 2)])))
    print("frr by group size:", {size: round(float(np.mean(shares)), 3) for size, shares in rejected.items()})
    print("ccr by calibration:", {name: round(float(np.mean(shares)), 3) for name, shares in named.items()})


def altered(change: Callable[[Measurements], Measurements]) -> AbstractContextManager[object]:
    return mock.patch("emitprint.recipes.physical.measure", lambda *given: change(measure(*given)))


def ablations() -> dict[str, AbstractContextManager[object]]:
    is_carrier = np.arange(len(FEATURES)) == CARRIER
    steady = tuple(
        feature._replace(sources=tuple(source._replace(drift=0.0, season=0.0) for source in feature.sources))
        for feature in FEATURES
    )
    return {
        "everything": nullcontext(),
        "carrier alone": altered(lambda bursts: replace(bursts, errors=bursts.errors + 1e9 * ~is_carrier)),
        "no carrier": altered(lambda bursts: replace(bursts, errors=bursts.errors + 1e9 * is_carrier)),
        "no drift allowance": mock.patch("emitprint.openset.physical.profiles.FEATURES", steady),
        "no measurement errors": altered(lambda bursts: replace(bursts, errors=1e-6 * bursts.errors)),
        "no change of season": mock.patch("emitprint.openset.physical.matching._LEAST_SUPPORT", 1e9),
    }


def milliseconds_a_burst(recipe: PhysicalRecipe, frames: Frames, at_once: int = 10_000) -> float:
    batches = list(frames.batches(at_once))
    began = time.process_time()
    for batch in batches:
        recipe.score(batch)
    return 1e3 * (time.process_time() - began) / len(frames)


def print_speed(data: Path) -> None:
    for name in ("tesla", "oregon"):
        recipe, _, _ = fitted(bursts_in(data / name / "enroll"))
        later = Frames.join([bursts_in(data / name / "test")] * 10)
        together, alone = milliseconds_a_burst(recipe, later), milliseconds_a_burst(recipe, later, 1)
        print(f"{name}: {together:.2f} ms a burst, or {alone:.2f} ms alone")
    site = Site("fsk", seed=1, spread=3)
    for devices in (20, 10_000):
        recipe, enrolment, _ = fitted(site.frames(devices, 2))
        cost = milliseconds_a_burst(recipe, site.frames(20, 50, take=1))
        print(f"{devices} simulated devices: {cost:.2f} ms a burst")
    recipe, enrolment, _ = fitted(site.frames(4, 10))
    for packets in (100, 1000):
        unknown = site.frames(range(4, 14), packets)
        began = time.process_time()
        recipe.cluster(unknown, enrolment, SETTINGS)
        print(f"discovery on {len(unknown)} simulated bursts: {time.process_time() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    for option in ("--simulated", "--groups", "--ablation", "--speed"):
        parser.add_argument(option, action="store_true")
    chosen = parser.parse_args()
    for name, value in figures(chosen.data).items():
        print(f"{name:36}{value:.3g}")
    for make, site in MAKES.items() if chosen.simulated else ():
        for condition, result in simulated(site).items():
            print(
                f"{make:31}{condition:13}", *(f"{key} {value:.3f}" for key, value in result.items()), sep="  "
            )
    if chosen.groups:
        print_fused_and_calibrated()
    for name, change in ablations().items() if chosen.ablation else ():
        with change:
            real, made = figures(chosen.data), simulated(MAKES["Manchester, slow SAW"])
        kept = {key: value for key, value in real.items() if key.endswith(("h_score", "of 12"))}
        kept |= {f"simulated {key}": made[key]["h_score"] for key in ("other days", "16 C colder")}
        print(f"{name:30}", *(f"{key} {value:.3g}" for key, value in kept.items()), sep="  ")
    if chosen.speed:
        print_speed(chosen.data)


if __name__ == "__main__":
    main()
