"""From a user's choices to a fitted recipe, training its encoder first where it needs one."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path

from emitprint.encoders.model import Model
from emitprint.errors import UsageError
from emitprint.recipes import find_recipe
from emitprint.recipes.recipe import Enrolment, Recipe, Settings

ModelOrPath = Model | str | PathLike[str]


def as_model(model: ModelOrPath | None) -> Model | None:
    return model if model is None or isinstance(model, Model) else Model.read(Path(model))


def prepare(
    recipe: str, frr: float, seed: int, model: Model | None, checkpoint: Path | None = None
) -> tuple[type[Recipe], Settings]:
    if not 0 < frr < 1:
        raise UsageError(f"the false-rejection budget is a share between 0 and 1, such as 0.03, not {frr:g}")
    recipe_type, options = find_recipe(recipe)
    return recipe_type, Settings(options, frr, seed, model, checkpoint)


def with_model(recipe_type: type[Recipe], enrolment: Enrolment, settings: Settings) -> Settings:
    """`settings`, with an encoder trained on `enrolment` if the recipe needs one and has none."""
    if settings.model is None and recipe_type.needs.model:
        return replace(settings, model=recipe_type.train(enrolment, settings))
    return settings
