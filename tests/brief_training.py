"""Every built-in recipe, trained briefly on six simulated radios. Recipes share models where they can."""

from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest
from radios import many

from emitprint.recipes import find_recipe
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import Enrolment
from emitprint.recipes.sharing import starting_spec, training_spec
from emitprint.specs import spec_name, with_options

EPOCHS = {"vq": 15, "shen": 8, "gcd": 15, "opengcd": 15, "openncd": 15}
BURSTS = 40


def numbers(frames):
    return np.array([int(name[1:]) for name in frames.device])


def enrolment(radios=range(6), unlabelled=None):
    frames = many(radios, BURSTS)
    return Enrolment(frames, np.unique(numbers(frames), return_inverse=True)[1], unlabelled)


def brief(spec):
    offered = {field.name for field in fields(find_recipe(spec)[0].Options)}
    wanted = {"encoder": "tiny", "epochs": EPOCHS.get(spec_name(spec), 30)}
    return with_options(spec, **{key: value for key, value in wanted.items() if key in offered})


def prepared(spec):
    """The recipe, and settings that hold its model."""
    return prepare(brief(spec), 0.05, 42, model(training_spec(brief(spec))))


@cache
def model(spec):
    if spec is None:
        return None
    pytest.importorskip("torch")
    recipe, settings = prepare(spec, 0.05, 42, None)
    return recipe.train(enrolment(), replace(settings, model=model(starting_spec(spec))))
