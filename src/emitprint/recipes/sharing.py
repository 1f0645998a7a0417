"""Which recipes can share a trained model, and which can start from another's, so that it is trained once.

Both functions give a spec with every training option written out. Equal specs, on the same enrolment and
seed, give the same model.
"""

from __future__ import annotations

from dataclasses import asdict

from emitprint.recipes import find_recipe
from emitprint.specs import spec_name, with_options

TRAINED_AS = dict.fromkeys(["energy", "knn", "nndr", "openmax"], "dpr")
STARTS_FROM = dict.fromkeys(["gcd", "openncd"], "opengcd")
NOT_FOR_TRAINING = {
    "vq": {"codewords", "osrwc"},
    "gcd": {"most_new", "threshold"},
    "opengcd": {"most_new"},
    "openncd": {"threshold"},
}


def training_spec(recipe: str) -> str | None:
    """The spec whose model `recipe` is fitted on, or None if it needs no model."""
    name = spec_name(recipe)
    return _as(TRAINED_AS.get(name, name), recipe) if find_recipe(recipe)[0].needs.model else None


def starting_spec(recipe: str) -> str | None:
    """The spec whose model, as `settings.model`, spares `recipe`'s `train` its first stage; or None."""
    start = STARTS_FROM.get(spec_name(recipe))
    return start and _as(start, recipe)


def _as(name: str, recipe: str) -> str:
    options, idle = asdict(find_recipe(recipe)[1]), NOT_FOR_TRAINING.get(spec_name(recipe), set())
    return with_options(name, **{key: value for key, value in options.items() if key not in idle})
