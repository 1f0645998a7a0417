"""The example of docs/own-recipe.md, installed as its pyproject.toml says."""

import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from radios import many

from emitprint import Frames, Identifier
from emitprint.errors import UsageError
from emitprint.io.frames_file import write_frames
from emitprint.recipes import BUILT_IN, all_recipes
from emitprint.recipes.sharing import training_spec

PAGE = Path(__file__).parents[2] / "docs" / "own-recipe.md"


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    project = tomllib.loads(block("toml"))["project"]
    ((group, points),) = project["entry-points"].items()
    ((name, target),) = points.items()
    module = target.partition(":")[0]
    (tmp_path / f"{module}.py").write_text(block("python"))
    metadata = tmp_path / f"{module}-{project['version']}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\nknn = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    all_recipes.cache_clear()
    yield
    all_recipes.cache_clear()
    sys.modules.pop(module, None)


def test_the_example_enrols_identifies_and_discovers(cli, tmp_path):
    registry, known, later = (tmp_path / name for name in ("site.db", "known.npz", "later.npz"))
    write_frames(known, many(range(4), 40))
    write_frames(later, many(range(6), 20, take=1))
    cli("enroll", registry, known, "--recipe", "spectrum")

    (before,) = cli("evaluate", registry, later, "--json").records
    assert before["closed"] == before["urr"] == 1
    assert before["frr"] < 0.15

    cli("identify", registry, later)
    assert len(cli("discover", registry, "--json").records) == 2
    named = [record["nearest"] for record in cli("identify", registry, later, "--json").records]
    assert len(set(named[80:100])) == len(set(named[100:])) == 1
    assert len(set(named)) == 6


def test_it_is_listed_and_cannot_replace_a_built_in_recipe():
    assert all_recipes() == BUILT_IN | {"spectrum": "spectrum_recipe:Spectrum"}
    assert training_spec("spectrum") is None


def test_one_burst_a_device_leaves_nothing_for_the_threshold():
    with pytest.raises(UsageError, match="enrol more bursts"):
        Identifier("spectrum").fit(many(range(3), 1))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_score_of_nan_makes_the_burst_unusable():
    identifier = Identifier("spectrum").fit(many(range(3), 20))
    late = Frames.of(np.pad(many([0], 1).iq, ((0, 0), (256, 0))), 1e6)
    assert identifier.identify(late).verdict.tolist() == ["unusable"]
