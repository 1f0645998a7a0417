"""What every recipe in the table promises."""

from dataclasses import replace

import numpy as np
import pytest
from brief_training import enrolment, numbers, prepared
from radios import bursts, many

from emitprint import storage
from emitprint.errors import UnlearntDeviceError
from emitprint.metrics import open_set_metrics
from emitprint.recipes import BUILT_IN

LATER = many(range(12), 15, take=1)
SENDER = numbers(LATER)
BOUND_TO_THEIR_CLASSES = {"energy", "openmax", "ossei", "openncd"}


@pytest.mark.parametrize("name", BUILT_IN)
def test_contract(name):
    recipe, settings = prepared(name)
    fitted = recipe.fit(enrolment(), settings)
    scores = fitted.score(LATER)

    metrics = open_set_metrics(np.where(SENDER < 6, SENDER, -1), *scores)
    assert metrics.closed >= 0.75
    assert metrics.auroc > 0.75
    assert metrics.frr < 0.25
    assert metrics.urr > metrics.frr

    restored = storage.restore(storage.dump(fitted), recipe)
    np.testing.assert_equal(restored.score(LATER), scores)
    check_rows_stand_alone(fitted, scores)
    check_fusion(fitted, scores)
    check_clusters(fitted, settings)
    check_merging_and_forgetting(recipe, settings)
    check_a_new_device(fitted, settings, refused=name in BOUND_TO_THEIR_CLASSES)


def check_rows_stand_alone(fitted, scores):
    assert [column.shape for column in scores] == [(len(LATER),)] * 3
    assert [column.dtype.kind for column in scores] == ["i", "f", "b"]
    vectors = fitted.embed(LATER)
    assert vectors.ndim == 2
    assert len(vectors) == len(LATER)

    padded = replace(LATER, iq=LATER.at_width(3 * LATER.width))
    for frames, rows in ((LATER, [17]), (LATER, [170, 3, 3, 95]), (padded, slice(None))):
        apart = fitted.score(frames[rows])
        np.testing.assert_array_equal(apart.nearest, scores.nearest[rows])
        np.testing.assert_array_equal(apart.accepted, scores.accepted[rows])
        np.testing.assert_allclose(apart.score, scores.score[rows], 1e-3, 1e-4 * scores.score.std())


def check_fusion(fitted, scores):
    fused = fitted.fuse(LATER, SENDER)
    assert [column.shape for column in fused] == [(12,)] * 3
    assert np.isfinite(fused.score).all()
    assert np.sum(fused.accepted[:6] & (fused.nearest[:6] == np.arange(6))) >= 5
    assert fused.score[6:].mean() > fused.score[:6].mean()


def check_clusters(fitted, settings):
    for unknown in (LATER[SENDER >= 9], LATER[-5:]):
        groups = fitted.cluster(unknown, enrolment(), settings)
        assert groups.shape == (len(unknown),)
        assert groups.dtype.kind == "i"
        assert set(groups) - {-1} == set(range(groups.max() + 1))


def check_merging_and_forgetting(recipe, settings):
    """Radio 0 is forgotten, and radio 2 joins radio 1, on the model that learnt all six."""
    kept = enrolment(range(1, 6))
    fitted = recipe.fit(replace(kept, labels=np.maximum(kept.labels - 1, 0)), settings)
    present = (SENDER > 0) & (SENDER < 6)
    scores = fitted.score(LATER)
    assert np.mean((scores.nearest == np.maximum(SENDER - 2, 0))[present]) >= 0.75
    assert np.median(scores.score[SENDER == 0]) > np.median(scores.score[present])


def check_a_new_device(fitted, settings, refused):
    if refused:
        with pytest.raises(UnlearntDeviceError):
            fitted.extended(enrolment(range(7)), settings, 6)
    else:
        extended = fitted.extended(enrolment(range(7)), settings, 6)
        assert np.mean(extended.score(bursts(6, 20, take=2)).nearest == 6) > 0.5
