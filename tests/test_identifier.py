import numpy as np
import pytest
from radios import RATE, bursts, many
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from emitprint import Identifier, Registry, UsageError

ENROLMENT, LATER = many(range(4), 30), many(range(4), take=1)


@pytest.fixture(scope="module")
def fitted():
    return Identifier().fit(ENROLMENT.iq, ENROLMENT.device.astype(str))


def test_it_names_the_enrolled_and_rejects_a_stranger(fitted):
    assert np.mean(fitted.predict(LATER.iq) == LATER.device) >= 0.9
    assert set(fitted.predict(bursts(6).iq)) == {"unknown"}
    assert fitted.unknown_score(bursts(6).iq).min() > fitted.unknown_score(LATER.iq).max()


def test_it_works_in_scikit_learn_tools_with_numbers_and_real_arrays():
    pairs = np.stack([ENROLMENT.iq.real, ENROLMENT.iq.imag], axis=-1)
    numbers = np.repeat([10, 20, 30, 40], 30)
    assert cross_val_score(clone(Identifier(frr=0.01)), pairs, numbers, cv=2).min() >= 0.9
    assert set(Identifier().fit(pairs, numbers).predict(bursts(6).iq)) == {-1}


def test_it_agrees_with_a_registry(tmp_path):
    with Registry(tmp_path / "site.db") as registry:
        registry.enroll(ENROLMENT)
        stored = registry.identify(LATER)
    direct = Identifier(sample_rate=RATE).fit(ENROLMENT).identify(LATER)
    assert list(direct) == list(stored)


def test_a_bad_row_spoils_no_other(fitted):
    iq = LATER.iq[:4].copy()
    iq[1, 3], iq[2] = np.nan, 0
    verdicts = fitted.identify(iq)
    assert [verdict.reason for verdict in verdicts] == [None, "not finite", "silent", None]
    assert (verdicts[1].verdict, verdicts[1].nearest, verdicts[1].score) == ("unusable", None, None)
    assert verdicts.score[[0, 3]] == pytest.approx(fitted.unknown_score(LATER.iq[:4])[[0, 3]], abs=1e-3)


def test_one_device_and_two_bursts_are_enough():
    identifier = Identifier().fit(bursts(0, 2))
    assert np.mean(identifier.predict(bursts(0, 20, take=1)) == "r0") >= 0.8
    assert np.mean(identifier.predict(bursts(6, 20)) == "unknown") >= 0.8


def test_misuse_is_explained():
    with pytest.raises(NotFittedError):
        Identifier().predict(LATER.iq)
    with pytest.raises(UsageError, match="needs a device label"):
        Identifier().fit(ENROLMENT.iq, ["a"])
    with pytest.raises(UsageError, match="unknown_label"):
        Identifier().fit(ENROLMENT.iq, ["unknown"] * len(ENROLMENT))
    with pytest.raises(UsageError, match="between 0 and 1"):
        Identifier(frr=3).fit(ENROLMENT)
