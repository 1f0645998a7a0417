from collections import Counter

import numpy as np
import pytest

from emitprint.encoders.perturbations import PERTURBATIONS, multipath, noise

PACKET = np.array([[1, 1j, -1 + 2j, 3 - 1j]], np.complex64)


def test_the_settings_come_in_the_published_order():
    assert list(Counter(setting.family for setting in PERTURBATIONS).items()) == [
        ("phase", 10), ("cfo", 10), ("timing", 10), ("amplitude", 6), ("iq_imbalance", 5), ("noise", 6),
        ("multipath", 5),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (6, [0.866025 + 0.5j, -0.5 + 0.866025j, -1.866025 + 1.232051j, 3.098076 + 0.633975j]),
        (20, [1, -0.866025 + 0.5j, -1.232051 - 1.866025j, -3 + 1j]),
        (21, [1j, -1 + 2j, 3 - 1j, 0]),
        (22, [0, 1, 1j, -1 + 2j]),
        (29, [0, 0, 0, 0]),
        (36, [2, 2j, -2 + 4j, 6 - 2j]),
        (40, [1.35 + 0.349406j, 0.715501j, -1.35 + 1.081595j, 4.05 + 0.332717j]),
    ],
)
def test_check_values(number, expected):
    np.testing.assert_allclose(PERTURBATIONS[number - 1](PACKET, None)[0], expected, atol=1e-5)


def test_every_setting_changes_a_copy_and_keeps_its_type():
    for setting in PERTURBATIONS:
        original = PACKET.copy()
        changed = setting(original, np.random.default_rng(0))
        assert (changed.shape, changed.dtype) == (PACKET.shape, np.complex64)
        assert np.array_equal(original, PACKET)
        assert not np.array_equal(changed, PACKET)


def test_noise_follows_each_packets_own_power():
    iq = np.outer([1, 10], np.ones(20_000)).astype(np.complex64)
    added = noise(iq, 10, np.random.default_rng(0)) - iq
    assert np.mean(np.abs(added) ** 2, axis=1) == pytest.approx([0.1, 10], rel=0.03)


@pytest.mark.parametrize(("taps", "first"), [(2, 10), (3, 9), (8, 7)])
def test_multipath_has_fresh_centred_decaying_taps_of_unit_energy(taps, first):
    impulses = np.zeros((500, 24), np.complex64)
    impulses[:, 10] = 1
    power = np.abs(multipath(impulses, taps, np.random.default_rng(0))) ** 2
    assert np.flatnonzero(power[0]).tolist() == list(range(first, first + taps))
    np.testing.assert_allclose(power.sum(axis=1), 1, rtol=1e-5)
    assert np.mean(np.log(power[:, first + 1] / power[:, first])) == pytest.approx(-2, abs=0.25)
