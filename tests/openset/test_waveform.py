"""The likelihood ratio, pooling and the choice of held-out frames."""

import numpy as np
import pytest
from scipy import stats

from emitprint import Frames
from emitprint.openset.waveform.gallery import Gallery, Points
from emitprint.openset.waveform.sessions import Sessions


def gallery(centres, between=25.0):
    size = centres.shape[1]
    return Gallery(
        centres, np.full(centres.shape, 0.1), np.full(size, between), np.full(size, 0.4), np.ones(size), 40
    )


def test_odds_are_the_ratio_of_student_densities():
    centre, point = np.array([[0.0, 3.0, -2.0]]), np.array([[0.0, 2.0, 1.0], [0.0, 3.5, -2.0]])
    odds = gallery(centre).odds(Points(point, np.ones_like(point)), np.zeros((2, 1), int))[:, 0]
    own = stats.multivariate_t(centre[0, 1:], 1.5 * np.eye(2), df=40).logpdf(point[:, 1:])
    other = stats.multivariate_t([0, 0], 26.4 * np.eye(2), df=40).logpdf(point[:, 1:])
    carrier = np.log(26.4 / 1.5) / 2
    np.testing.assert_allclose(odds, own - other + carrier, atol=0.03)


def test_a_wandering_carrier_does_not_outvote_the_rest():
    centre = np.array([[0.0, *[150.0] * 6]])
    points = centre + np.outer([0, 30, 400], np.eye(7)[0])
    steady, wandered, foreign = gallery(centre, 1e4).odds(
        Points(points, np.ones((3, 7))), np.zeros((3, 1), int)
    )[:, 0]
    assert steady - wandered < 10  # at 25 standard deviations
    assert wandered > 0 > foreign


def test_the_shortlist_holds_the_likeliest_device():
    rng = np.random.default_rng(0)
    devices = gallery(rng.normal(0, 5, (300, 6)))
    variance = rng.uniform(0.3, 3, (200, 6))
    points = Points(devices.centres[:200] + rng.normal(size=(200, 6)) * np.sqrt(variance), variance)
    best = devices.odds(points, np.tile(np.arange(300), (200, 1))).argmax(axis=1)
    assert (devices.shortlist(points) == best[:, None]).any(axis=1).all()


def test_pooling_favours_clean_frames_and_stops_gaining():
    points = Points(np.array([[0.0], [10.0]]), np.array([[1.0], [9.0]]))
    assert points.pooled(np.zeros(2, int), 1).position[0, 0] == pytest.approx(1.0)
    many = Points(np.zeros((1000, 1)), np.ones((1000, 1)))
    assert many.pooled(np.zeros(1000, int), 1, most=1).variance[0, 0] == pytest.approx(1.0)
    assert many.pooled(np.zeros(1000, int), 1).variance[0, 0] > 0.02


@pytest.mark.parametrize(
    ("column", "title"), [("receiver", "receivers"), ("day", "days"), ("source", "files")]
)
def test_whole_sessions_are_held_out(column, title):
    labels, session = np.arange(3).repeat(40), np.arange(120) % 5
    sessions = Sessions.of(Frames.of(np.ones((120, 4), complex), 1, **{column: session}), labels)
    assert sessions.held_out == title
    np.testing.assert_array_equal(np.sum(sessions.folds, axis=0), 1)
    for fold in sessions.folds:
        assert not set(session[fold]) & set(session[~fold])


def test_no_fold_takes_all_of_a_device():
    labels = np.array([0] * 30 + [1] * 4 + [2])
    frames = Frames.of(np.ones((35, 4), complex), 1, day=[*np.arange(30) % 3, 0, 0, 0, 0, 1])
    folds = Sessions.of(frames, labels).folds
    assert [set(labels[~fold]) for fold in folds] == [{0, 1, 2}] * 3
