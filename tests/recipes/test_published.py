"""Both published methods, trained briefly on simulated Wi-Fi."""

import logging
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

from emitprint import storage
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.metrics import match_groups, new_device_accuracy, open_set_metrics
from emitprint.recipes import find_recipe
from emitprint.recipes.recipe import Enrolment, Settings
from emitprint.simulate import Site

SITE = Site("wifi", seed=5, snr_db=30, spread=2)
VQ, DPR = "vq:epochs=6", "dpr:encoder=tiny,epochs=25"


def numbers(frames):
    return np.array([int(name[2:]) for name in frames.device])


def enrolment(frames):
    return Enrolment(frames, np.unique(numbers(frames), return_inverse=True)[1])


def trained(spec, devices):
    recipe, options = find_recipe(spec)
    settings = Settings(options, frr=0.05)
    return recipe, replace(settings, model=recipe.train(enrolment(SITE.frames(devices, 50)), settings))


@pytest.fixture(scope="module")
def vq():
    return trained(VQ, 16)


@pytest.fixture(scope="module")
def dpr():
    return trained(DPR, 6)


@pytest.fixture(params=["vq", "dpr"])
def either(request):
    return request.getfixturevalue(request.param)


def test_it_learns_to_name_devices_and_to_reject_strangers(either):
    recipe, settings = either
    fitted = storage.restore(storage.dump(recipe.fit(enrolment(SITE.frames(6, 50)), settings)), recipe)
    later = SITE.frames([*range(6), *range(30, 36)], 30, take=1)
    metrics = open_set_metrics(np.where(numbers(later) < 6, numbers(later), -1), *fitted.score(later))
    assert metrics.closed > 0.9
    assert metrics.auroc > 0.8
    assert metrics.frr < 0.15


def test_training_improves_on_its_start(either):
    recipe, settings = either
    barely = recipe.train(
        enrolment(SITE.frames(settings.model.card.classes, 50)),
        replace(settings, options=replace(settings.options, epochs=1)),
    )
    before, after = (model.card.training["stages"][0]["merit"] for model in (barely, settings.model))
    assert after > before + 0.2


def test_a_result_depends_on_neither_other_rows_nor_padding(either):
    recipe, settings = either
    fitted = recipe.fit(enrolment(SITE.frames(3, 10)), settings)
    later = SITE.frames(4, 2, take=1)
    padded = Frames.of(later.at_width(400), later.sample_rate, length=256)
    alone = [fitted.score(padded[[row]]).score.item() for row in range(len(later))]
    assert alone == pytest.approx(fitted.score(later).score, abs=2e-3)
    assert fitted.score(later[:0]).score.shape == (0,)


def test_vq_runs_its_whole_cycle_on_devices_it_was_not_pretrained_on(vq):
    recipe, settings = vq
    enrolled = enrolment(SITE.frames(range(20, 24), 35))
    fitted = recipe.fit(enrolled, settings)
    heard = SITE.frames(range(20, 27), 25, take=1)
    buffer = heard[~fitted.score(heard).accepted]
    groups = fitted.cluster(buffer, enrolled, settings)
    found = groups >= 0
    enlarged = Enrolment(
        Frames.join([enrolled.frames, buffer[found]]), np.r_[enrolled.labels, 4 + groups[found]]
    )
    extended = fitted.extended(enlarged, settings, 4)

    later = SITE.frames(range(20, 27), 25, take=2)
    scores, new = extended.score(later), numbers(later) >= 24
    matching = match_groups(numbers(buffer), groups)
    assert new_device_accuracy(numbers(later)[new], scores.nearest[new] - 4, matching) > 0.75
    assert np.mean(scores.nearest[~new] == numbers(later)[~new] - 20) > 0.85
    assert scores.accepted.mean() > 0.8
    assert extended.model == settings.model
    assert np.array_equal(
        extended.codebook.codewords[: len(fitted.codebook.labels)], fitted.codebook.codewords
    )


def test_vq_does_not_take_noise_for_a_device():
    recipe, options = find_recipe("vq:epochs=30")
    enrolled, settings = enrolment(Site("wifi", seed=5, snr_db=20).frames(6, 50)), Settings(options, seed=3)
    fitted = recipe.fit(enrolled, replace(settings, model=recipe.train(enrolled, settings)))
    noise = np.random.default_rng(0).normal(size=(200, enrolled.frames.width, 2))
    assert not fitted.score(Frames.of(noise, enrolled.frames.sample_rate)).accepted.any()


def test_vq_enrols_a_single_device_on_a_trained_model(vq):
    recipe, settings = vq
    accepted = (
        recipe.fit(enrolment(SITE.frames([20], 30)), settings)
        .score(SITE.frames([20, 21], 30, take=1))
        .accepted
    )
    assert accepted[:30].mean() > 0.7 > 0.1 > accepted[30:].mean()


def test_dpr_reports_its_screening_and_reference_sets(dpr):
    recipe, settings = dpr
    details = recipe.fit(enrolment(SITE.frames(6, 50)), settings).findings().details
    impacts = {(row["family"], row["setting"]): row["impact"] for row in details["Screening"]}
    assert len(impacts) == 52
    assert (impacts["noise", "30 dB"], impacts["noise", "-3 dB"]) == ("low", "high")
    assert details["Low-impact references, clean"] == 240
    assert details["High-impact references"] == 240 + details["Low-impact references, augmented"]
    assert 0 <= details["CCA weight"] <= 1


@pytest.mark.parametrize(
    ("devices", "labels", "screened_by"),
    [
        ([0, 1, 2, 3], [3, 1, 0, 2], "the encoder's classifier"),
        ([0, 1, 2, 3], [0, 0, 1, 2], "the nearest class mean"),
        ([0, 1, 2, 30], [0, 1, 2, 3], "the nearest class mean"),
    ],
    ids=["renamed and forgotten", "merged", "new"],
)
def test_dpr_copes_with_devices_other_than_its_classes(dpr, devices, labels, screened_by):
    recipe, settings = dpr
    every = SITE.frames(6, 50)
    frames = Frames.join(
        [every[numbers(every) == one] if one < 6 else SITE.frames([one], 50) for one in devices]
    )
    fitted = recipe.fit(Enrolment(frames, np.repeat(labels, 50)), settings)
    assert fitted.screened_by == screened_by
    assert fitted.screening.clean_accuracy > 0.6
    assert np.mean(fitted.score(SITE.frames(devices, 20, take=1)).nearest == np.repeat(labels, 20)) > 0.85


def test_dpr_warns_of_an_encoder_at_chance_and_of_too_few_held_out_bursts(dpr, caplog):
    recipe, settings = dpr
    one_burst = SITE.frames([40], 1)[[0] * 20]
    with caplog.at_level(logging.WARNING):
        fitted = recipe.fit(Enrolment(one_burst, np.arange(20) % 2), settings)
    assert "no better than chance" in caplog.text
    assert "4 held-out bursts are too few" in caplog.text
    assert fitted.findings().details["High-impact references"] == 0


@pytest.mark.parametrize(
    ("name", "devices", "packets", "message"),
    [("dpr", 1, 20, "at least two"), ("dpr", 3, 1, "more than one"), ("vq", 1, 1, "more than one")],
)
def test_an_enrolment_too_small_for_the_method_is_refused(request, name, devices, packets, message):
    recipe, settings = request.getfixturevalue(name)
    with pytest.raises(UsageError, match=message):
        recipe.fit(enrolment(SITE.frames(devices, packets, take=3)), settings)
