"""The numbers here were obtained by running the authors' release of DPR-RFFI on the same inputs."""

from dataclasses import replace

import numpy as np
import pytest

from emitprint.encoders.perturbations import PERTURBATIONS
from emitprint.metrics import open_set_metrics
from emitprint.openset.dpr_detector import DprDetector, References, concordance
from emitprint.openset.dpr_references import (
    Screening,
    class_spread,
    clean_rows,
    high_impact_features,
    low_impact_features,
    taking_turns,
)
from emitprint.openset.neighbours import unit_length
from emitprint.openset.scores import budget_threshold

FEATURES = np.array([(4, 0), (5, 1), (3, 1), (8, 1), (0, 3), (1, 4), (1, 7), (2, 3)], np.float32)
LABELS = np.repeat([0, 1], 4)
HIGH = unit_length(np.array([(1, 1), (-1, 2)]))
REFERENCES = References(unit_length(FEATURES), LABELS, np.arange(8), HIGH[:0], HIGH)
VALIDATION = np.array([(6, 1), (2, 1), (5, -1), (1, 5), (3, 4), (-1, 6)])
QUERY = np.array([(3, 2)])


def test_detector_check_values():
    detector = DprDetector.calibrated(REFERENCES, VALIDATION, 0.03)
    assert detector.means == pytest.approx([0.118311, 0.134051], abs=1e-5)
    assert detector.deviations == pytest.approx([0.111404, 0.064621], abs=1e-5)
    assert detector.weight == pytest.approx(0.257143, abs=1e-5)
    assert detector.threshold == pytest.approx(1.78797, abs=1e-4)
    ratio, neighbour = REFERENCES.measure(QUERY)[1][0]
    assert (ratio, neighbour) == (pytest.approx(1.8145, abs=1e-3), pytest.approx(0.092201, abs=1e-5))
    nearest, score, accepted = (column.item() for column in detector.score(QUERY))
    assert (nearest, score, accepted) == (0, pytest.approx(3.4340, abs=1e-3), False)
    assert detector.score(VALIDATION).accepted.all()


def test_the_low_impact_set_is_its_clean_rows_and_its_augmented_features():
    def low_distance(**changes):
        return replace(REFERENCES, high=HIGH[:0], **changes).measure(QUERY)[1][0, 0]

    assert low_distance() == pytest.approx(1 - 11 / np.sqrt(130), abs=1e-6)
    assert low_distance(clean=np.array([0, 4])) == pytest.approx(1 - 3 / np.sqrt(13), abs=1e-6)
    assert low_distance(augmented=HIGH) == pytest.approx(1 - 5 / np.sqrt(26), abs=1e-6)


def test_rule_check_values():
    assert [class_spread(FEATURES[c == LABELS])[1] for c in (0, 1)] == pytest.approx(
        [0.0093, 0.034256], abs=1e-5
    )
    assert [budget_threshold(np.arange(1, count + 1), 0.03) for count in (100, 50, 33)] == [97, 49, 33]
    ratio = np.array([0.1, 0.4, 0.4, 0.9, 0.2])
    assert concordance(ratio, np.array([1, 2, 5, 4, 3])) == pytest.approx(0.666886, abs=1e-5)
    assert [concordance(ratio, other) for other in (-ratio, np.ones(5), ratio * np.inf)] == [0, 0.5, 0.5]


def test_metric_check_values():
    truth, nearest = np.array([0, 0, 0, 0, 0, -1, -1, -1, -1]), np.array([0, 0, 1, 0, 0, 0, 0, 0, 0])
    score = np.array([0.1, 0.2, 0.4, 0.6, 0.8, 0.3, 0.6, 0.7, 0.9])
    m = open_set_metrics(truth, nearest, score, score <= 0.5)
    expected = [0.4, 0.75, 0.4, 0.555556, 0.521739, 0.725, 0.6]
    assert [m.ccr, m.urr, m.frr, m.acc, m.h_score, m.auroc, m.oscr] == pytest.approx(expected, abs=1e-5)


def test_retention_sorts_settings_at_its_limits():
    screening = Screening(0.9, [0.86, 0.859, 0.7, 0.699, 1.0, 0.3] + [0.8] * 46, classes=2)
    assert screening.retentions[:6] == pytest.approx([0.9, 0.8975, 0.5, 0.4975, 1.25, -0.5])
    assert screening.impacts[:6] == ["low", "neutral", "neutral", "high", "low", "high"]
    assert set(replace(screening, clean_accuracy=0.5).impacts) == {"neutral"}


def test_screening_finds_what_a_known_classifier_depends_on():
    labels = np.repeat([0, 1], 40)
    iq = np.exp(1j * np.radians([-20, 20]))[labels, None] * np.ones(256)
    sizes = []

    def by_phase(rows, change):
        sizes.append(len(rows))
        return np.angle(change(iq[rows]).sum(axis=1)) > 0

    screening = Screening.of(by_phase, labels, 2, seed=0)
    impacts = {
        (p.family, p.value): impact for p, impact in zip(PERTURBATIONS, screening.impacts, strict=True)
    }
    assert [impacts["phase", degrees] for degrees in (-15, 15, -30, 30)] == ["low", "low", "high", "high"]
    assert {impact for (family, _), impact in impacts.items() if family in ("timing", "amplitude")} == {"low"}
    assert sizes == [50] * 53


def test_clean_references_stop_at_a_thousand_a_class():
    labels = np.repeat([0, 1], [1200, 30])
    assert np.bincount(labels[np.unique(clean_rows(labels, np.random.default_rng(0)))]).tolist() == [1000, 30]


def test_families_take_turns():
    families = np.array([2, 0, 0, 2, 0, 1])
    assert families[taking_turns(families)].tolist() == [0, 1, 2, 0, 2, 0]


def plane(rows, change):
    """An encoder for which a phase change rotates the features above."""
    changed = change((FEATURES[rows] @ [1, 1j])[:, None].repeat(4, axis=1))[:, 0]
    return np.column_stack([changed.real, changed.imag])


def test_only_candidates_near_their_class_mean_are_kept_and_no_more_than_its_budget():
    halved, quarter_turn = PERTURBATIONS[30], PERTURBATIONS[9]
    rng = np.random.default_rng(0)
    kept = low_impact_features(plane, FEATURES, LABELS, [halved], rng)
    assert set((kept @ unit_length(FEATURES).T).argmax(axis=1).tolist()) <= {1, 3, 5, 6}
    assert len(kept) == 8
    assert not len(low_impact_features(plane, FEATURES, LABELS, [quarter_turn], rng))
    assert not len(low_impact_features(plane, FEATURES, LABELS, [], rng))


def test_high_impact_families_share_the_set_evenly():
    half_turns, delays = [PERTURBATIONS[8]._replace(value=180)] * 5, [PERTURBATIONS[21]]
    high = high_impact_features(plane, FEATURES, 101, delays + half_turns, np.random.default_rng(0))
    assert (np.sum(high.sum(axis=1) < 0), np.sum(~high.any(axis=1))) == (51, 50)
