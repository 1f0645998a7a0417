"""A flat map of the stored fingerprints."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.openset import grouped
from emitprint.recipes.recipe import DEFAULT_SEED
from emitprint.registry.draft import Draft

MOST_POINTS = 1200
_FEWEST_FOR_TSNE = 12


@dataclass(frozen=True)
class FingerprintMap:
    points: list[tuple[float, float]]
    devices: list[str | None]  # None for a kept unknown burst


def fingerprint_map(draft: Draft) -> FingerprintMap:
    """An even sample of each device's bursts and of the unknown ones, placed by t-SNE."""
    from sklearn.manifold import TSNE

    recipe, generator = draft.recipe, np.random.default_rng(DEFAULT_SEED)
    sample = draft.enrolled, draft.unknown
    held = sample[0][_evenly(sample[0].keys, MOST_POINTS * 5 // 6, generator)]
    held += sample[1][_evenly(sample[1].keys, MOST_POINTS // 6, generator)]
    vectors = np.nan_to_num(recipe.embed(held.frames))
    points = np.pad(vectors, ((0, 0), (0, max(2 - vectors.shape[1], 0))))
    if len(points) >= _FEWEST_FOR_TSNE:
        layout = TSNE(
            perplexity=min(30, len(points) / 4), max_iter=400, init="random", random_state=DEFAULT_SEED
        )
        points = layout.fit_transform(points)
    names = [*draft.roster.names, None]
    return FingerprintMap(
        [(x, y) for x, y in points[:, :2].tolist()], [names[label] for label in draft.labels(held)]
    )


def _evenly(keys: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """At most `count` rows, taken from each key in turn."""
    order = generator.permutation(len(keys))
    return np.sort(order[np.argsort(grouped.ranks(keys[order]), kind="stable")[:count]])
