"""The rejection model of `vq`: the core points of the DBSCAN that finds one cluster for each device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.openset.neighbours import nearest_by_distance
from emitprint.openset.scores import budget_threshold

MIN_SAMPLES = (3, 5, 8, 10, 15)
RADII = 1000  # on a coarse grid the right count falls between two radii, or not, by chance
MOST_SEARCHED = 6000  # the search is quadratic, so larger enrolments are sampled evenly over their devices
FEWEST_A_DEVICE = 20
FEWEST_CALIBRATING = 30


class Trial(NamedTuple):
    """What DBSCAN gives with one pair of settings."""

    radius: float
    min_samples: int
    clusters: int
    coverage: float  # the share of points that are not noise


@dataclass(frozen=True)
class CorePoints:
    points: np.ndarray
    threshold: float
    trial: Trial

    @classmethod
    def fit(
        cls, latents: np.ndarray, labels: np.ndarray, untrained: np.ndarray, frr: float, seed: int
    ) -> CorePoints:
        """From at least two latents. `untrained` marks those that the encoder was not trained on."""
        rng = np.random.default_rng(seed)
        devices = rows_by_label(labels)
        share = max(MOST_SEARCHED // len(devices), FEWEST_A_DEVICE) if len(labels) > MOST_SEARCHED else None
        searched = np.sort(np.concatenate([rng.permutation(rows)[:share] for rows in devices]))
        reach = nearest_by_distance(latents[searched], latents[searched], max(MIN_SAMPLES))[0]
        trial = min(
            dbscan_trials(latents[searched], reach),
            key=lambda one: (abs(one.clusters - len(devices)), -one.coverage, -one.min_samples, one.radius),
        )
        sparseness = reach[:, trial.min_samples - 1]
        core = sparseness <= trial.radius
        for rows in rows_by_label(labels[searched]):
            if not core[rows].any():
                core[rows[np.argsort(sparseness[rows])[: -(-len(rows) // 2)]]] = True
        cores = searched[core]
        distances, nearest = nearest_by_distance(latents, latents[cores], 2)
        # A core point is left out of its own score, which would be 0.
        genuine = np.where(cores[nearest[:, 0]] == np.arange(len(latents)), distances[:, -1], distances[:, 0])
        return cls(latents[cores], _threshold(genuine, untrained, frr), trial)

    def distance(self, latents: np.ndarray) -> np.ndarray:
        return nearest_by_distance(latents, self.points)[0][:, 0]


def dbscan_trials(latents: np.ndarray, reach: np.ndarray) -> list[Trial]:
    """The whole grid, without running DBSCAN. `reach` holds each point's nearest distances, from 0 up.

    Core points are joined at a radius exactly where the minimum spanning tree of mutual reachability has an
    edge no longer than it, so one tree for each `min_samples` answers for every radius.
    """
    counts = [count for count in MIN_SAMPLES if count <= len(latents)] or [len(latents)]
    cores = np.ascontiguousarray(reach[:, np.subtract(counts, 1)].T)
    trials = []
    for count, core, edges, covered_from in zip(counts, cores, *_spanning_trees(latents, cores), strict=True):
        radii = np.geomspace(max(np.median(core), 1e-6), max(3 * core.max(), 1e-6), RADII, dtype=np.float32)
        dense, joins, covered = (
            np.sort(at).searchsorted(radii, "right") for at in (core, edges, covered_from)
        )
        found = zip(radii.tolist(), (dense - joins).tolist(), (covered / len(latents)).tolist(), strict=True)
        trials += [Trial(radius, count, clusters, coverage) for radius, clusters, coverage in found]
    return trials


def _threshold(genuine: np.ndarray, untrained: np.ndarray, frr: float) -> float:
    """Frames that the encoder was trained on lie closer together than later ones will: the others decide."""
    fair = genuine[untrained]
    if len(fair) >= FEWEST_CALIBRATING:
        return budget_threshold(fair, frr)
    return max(budget_threshold(scores, frr) for scores in (genuine, fair) if len(scores))


def _spanning_trees(latents: np.ndarray, cores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Prim's algorithm for each row of core distances at once.

    Returns each tree's edge lengths, and the radius from which each point is not noise.
    """
    centred = latents - latents.mean(axis=0)
    squares, columns = np.vecdot(centred, centred), np.ascontiguousarray(-2 * centred.T)
    joining, edges, covered_from = np.full((3, *cores.shape), np.inf, np.float32)
    outside = cores.copy()  # infinite once a point is in the tree
    trees, points = np.arange(len(cores)), np.zeros(len(cores), np.int64)
    for step in range(len(latents)):
        distances = np.sqrt(np.maximum(centred[points] @ columns + squares + squares[points, None], 0))
        distances[trees, points] = 0
        outside[trees, points] = joining[trees, points] = np.inf
        covered_from[trees, points] = np.maximum(distances, cores).min(axis=1)
        np.minimum(
            joining, np.maximum(np.maximum(distances, outside), cores[trees, points, None]), out=joining
        )
        points = joining.argmin(axis=1)
        edges[:, step] = joining[trees, points]
    return edges, covered_from
