"""A recipe names one encoder, one scorer and one clusterer. A listed recipe works in every command."""

from __future__ import annotations

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from emitprint.recipes.recipe import Recipe
from emitprint.specs import look_up, spec_name, spec_options

DEFAULT_RECIPE = "default"

BUILT_IN = {
    "default": "emitprint.recipes.default:DefaultRecipe",
    "vq": "emitprint.recipes.vq:VqRecipe",
    "dpr": "emitprint.recipes.dpr:DprRecipe",
    "energy": "emitprint.recipes.comparators.shared_encoder:EnergyRecipe",
    "knn": "emitprint.recipes.comparators.shared_encoder:KnnRecipe",
    "nndr": "emitprint.recipes.comparators.shared_encoder:NndrRecipe",
    "openmax": "emitprint.recipes.comparators.shared_encoder:OpenMaxRecipe",
    "opensvdd": "emitprint.recipes.comparators.own_encoder:OpenSvddRecipe",
    "hyperrsi": "emitprint.recipes.comparators.own_encoder:HyperRsiRecipe",
    "medae": "emitprint.recipes.comparators.own_encoder:MedaeRecipe",
    "ossei": "emitprint.recipes.comparators.own_encoder:OsseiRecipe",
    "shen": "emitprint.recipes.comparators.shen:ShenRecipe",
    "gcd": "emitprint.recipes.comparators.gcd:GcdRecipe",
    "opengcd": "emitprint.recipes.comparators.gcd:OpenGcdRecipe",
    "openncd": "emitprint.recipes.comparators.openncd:OpenNcdRecipe",
}


@cache
def all_recipes() -> dict[str, str]:
    """The built-in recipes, then those that other packages list under the entry point `emitprint.recipes`."""
    installed = {point.name.lower(): point.value for point in entry_points(group="emitprint.recipes")}
    return BUILT_IN | {name: target for name, target in installed.items() if name not in BUILT_IN}


def find_recipe(recipe: str) -> tuple[type[Recipe], Any]:
    """The recipe and options that a spec such as `vq:size=paper` names."""
    table = BUILT_IN if spec_name(recipe) in BUILT_IN else all_recipes()
    recipe_type: type[Recipe] = look_up(recipe, table, "recipe")
    return recipe_type, spec_options(recipe, recipe_type.Options)
