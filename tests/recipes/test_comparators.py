"""The comparators as users meet them. test_contract.py holds what they share with every recipe."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

from brief_training import brief, enrolment, model, numbers, prepared
from radios import many

from emitprint import storage
from emitprint.errors import UnlearntDeviceError, UsageError
from emitprint.io.frames_file import write_frames
from emitprint.recipes import BUILT_IN, find_recipe
from emitprint.recipes.fitting import prepare
from emitprint.recipes.sharing import starting_spec, training_spec

LATER = many(range(9), 20, take=1)
SENDER = numbers(LATER)


def closed(fitted):
    return np.mean((fitted.score(LATER).nearest == SENDER)[SENDER < 6])


def test_which_recipes_share_a_model():
    sharers = [name for name in BUILT_IN if training_spec(name) == training_spec("dpr")]
    assert sharers == ["dpr", "energy", "knn", "nndr", "openmax"]
    assert training_spec("KNN:epochs=5,encoder=tiny") == "dpr:encoder=tiny,epochs=5,int8=True"
    assert training_spec("vq:osrwc=false") == training_spec("vq") != training_spec("vq:size=paper")
    assert training_spec("medae") != training_spec("medae:shrinkage")
    assert training_spec("default") is None
    assert [name for name in BUILT_IN if starting_spec(name)] == ["gcd", "openncd"]
    assert starting_spec("gcd:epochs=7,most_new=3") == training_spec("opengcd:epochs=7")


def test_a_shared_model_is_the_one_that_the_recipe_would_train():
    models = [
        recipe.train(enrolment(), settings)
        for recipe, settings in (
            prepare(f"{name}:encoder=tiny,epochs=1", 0.03, 1, None) for name in ("dpr", "nndr")
        )
    ]
    assert models[0] == models[1]


@pytest.mark.parametrize("name", ["gcd", "openncd"])
def test_a_reused_first_stage_is_the_one_that_would_be_trained(name):
    recipe, settings = prepare(f"{name}:epochs=2", 0.03, 42, None)
    pooled = enrolment(unlabelled=many([7], 10))
    alone = recipe.train(pooled, settings)
    started = recipe.train(pooled, replace(settings, model=model(starting_spec(f"{name}:epochs=2"))))
    assert [len(one.card.training["stages"]) for one in (alone, started)] == [2, 1]
    weights = [name for name in alone.arrays if name.startswith("first_stage.")]
    assert len(weights) > 10
    assert all(np.array_equal(alone.arrays[name], started.arrays[name]) for name in weights)


@pytest.mark.parametrize("spec", ["medae:shrinkage,epochs=8", "shen:input=iq,multipath=false,epochs=25"])
def test_the_other_forms_learn(spec):
    recipe, settings = prepare(spec, 0.03, 42, model(spec))
    assert closed(recipe.fit(enrolment(), settings)) >= 0.75


@pytest.mark.parametrize("name", ["gcd", "openncd"])
def test_an_empty_pool_is_no_pool_and_a_full_one_is_learnt_from(name):
    recipe, settings = prepared(name)
    start = replace(settings, model=model(starting_spec(brief(name))))
    empty, full = enrolment(unlabelled=LATER[:0]), enrolment(unlabelled=many(range(9), 20, take=2))
    assert recipe.train(empty, start) == settings.model
    assert closed(recipe.fit(empty, settings)) >= 0.75

    pooled = recipe.train(full, start)
    assert not np.allclose(pooled.embed(LATER), settings.model.embed(LATER), atol=0.01)
    assert closed(recipe.fit(full, replace(settings, model=pooled))) >= 0.75


def test_without_its_threshold_gcd_rejects_what_falls_in_a_new_cluster():
    recipe, settings = prepared("gcd:threshold=false")
    assert recipe.fit(enrolment(), settings).score(LATER).accepted.all()
    fitted = recipe.fit(enrolment(unlabelled=many([9, 11], 40)), settings)
    assert fitted.score(LATER[SENDER < 6]).accepted.mean() > 0.9
    assert fitted.score(many([9, 11], 20, take=1)).accepted.mean() < 0.1


@pytest.mark.parametrize(
    ("name", "other", "cause"),
    [
        ("energy", "shen", "gives logits"),
        ("ossei", "knn", "gives energies"),
        ("openncd", "gcd", "no prototypes"),
    ],
)
def test_a_model_of_the_wrong_kind_is_refused(name, other, cause):
    recipe, settings = prepare(name, 0.03, 42, prepared(other)[1].model)
    with pytest.raises(UsageError, match=cause):
        recipe.fit(enrolment(), settings)


def test_gcd_cannot_start_from_any_model():
    with pytest.raises(UsageError, match="can start only from"):
        find_recipe("gcd")[0].train(enrolment(), prepare("gcd", 0.03, 42, prepared("knn")[1].model)[1])


@pytest.mark.parametrize("name", ["nndr", "openmax", "opengcd", "openncd"])
def test_a_score_against_rivals_needs_two_devices(name):
    recipe, settings = prepared(name)
    with pytest.raises(UsageError, match="at least two"):
        recipe.fit(enrolment([0]), settings)


def test_classes_follow_their_devices_and_cannot_be_split():
    recipe, settings = prepared("energy")
    six = enrolment()
    reversed_labels = recipe.fit(replace(six, labels=5 - six.labels), settings)
    assert np.mean((reversed_labels.score(LATER).nearest == 5 - SENDER)[SENDER < 6]) > 0.9
    with pytest.raises(UnlearntDeviceError):
        recipe.fit(replace(six, labels=np.where(np.arange(len(six.labels)) < 15, 6, six.labels)), settings)


@pytest.fixture
def files(tmp_path):
    write_frames(tmp_path / "known.npz", enrolment().frames)
    write_frames(tmp_path / "later.npz", LATER)
    return (tmp_path / name for name in ("site.db", "known.npz", "later.npz"))


@pytest.mark.parametrize("name", ["energy", "knn"])
def test_the_commands_from_enroll_to_forget(cli, files, name):
    registry, known, later = files
    cli("enroll", registry, known, "--recipe", brief(name))
    cli("identify", registry, later)
    new = {record["device"]: record["bursts"] for record in cli("discover", registry, "--json").records}
    assert new
    cli("merge", registry, "r1", "r2")
    cli("forget", registry, "r0")

    nearest = np.array([record["nearest"] for record in cli("identify", registry, later, "--json").records])
    assert "r0" not in nearest
    assert np.mean(nearest[np.isin(SENDER, [1, 2])] == "r1") > 0.9
    assert np.isin(nearest[SENDER >= 6], list(new)).sum() > 0.7 * sum(new.values())


def test_a_given_model_is_never_trained_again(cli, files, tmp_path):
    registry, known, later = files
    prepared("energy")[1].model.write(tmp_path / "six.model")
    cli("enroll", registry, known, "--recipe", "energy", "--model", tmp_path / "six.model")
    assert "trained on" in " ".join(cli("enroll", registry, later, status=2).stderr.split())
    assert len(cli("devices", registry, "--json").records) == 6


SCORING = """
import sys
from pathlib import Path
import numpy as np
from emitprint import Frames, storage
from emitprint.recipes import find_recipe
frames = Frames.of(np.ones((2, 64), complex), 1e6)
for path in Path(sys.argv[1]).iterdir():
    storage.restore(path.read_bytes(), find_recipe(path.name)[0]).score(frames)
print(sorted({"torch", "sklearn", "networkx", "onnxruntime"} & set(sys.modules)))
"""


def test_scoring_imports_no_training_library(tmp_path):
    for name in BUILT_IN.keys() - {"default", "vq", "dpr"}:
        recipe, settings = prepared(name)
        (tmp_path / name).write_bytes(storage.dump(recipe.fit(enrolment(), settings)))
    result = subprocess.run(
        [sys.executable, "-c", SCORING, tmp_path], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "['onnxruntime']"
