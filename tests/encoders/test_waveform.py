"""Alignment, the common stretch and the learned directions, against injected truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emitprint import Frames
from emitprint.encoders.waveform.alignment import Aligner
from emitprint.encoders.waveform.stretch import common_stretch, evenly
from emitprint.encoders.waveform.subspace import Subspace
from emitprint.encoders.waveform.whitening import Expected, whitening
from emitprint.simulate import Site

PREAMBLE_BITS, BITS = 40, 116


def hiss(rng, *shape):
    return (rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)).astype(np.complex64)


def heard(sent, offsets, rng, noise=0.05):
    turns = offsets[:, None] * np.arange(sent.shape[-1]) + rng.random((len(offsets), 1))
    iq = sent * np.exp(2j * np.pi * turns)
    return ((iq + noise * hiss(rng, *iq.shape)) * rng.uniform(1, 100, (len(iq), 1))).astype(np.complex64)


def clean(signal):
    iq = Site(signal, snr_db=60, multipath=False).frames(1, 1).iq[0]
    return iq / iq.std()


def expecting(size):
    nothing = np.zeros((0, size), np.float32)
    return Expected(nothing, nothing, nothing, suspicion=0.0, noise=1.0, correlate=True)


@pytest.mark.parametrize(
    ("signal", "spread"), [("wifi", 1e-3), ("lora", 5e-3), ("adsb", 2e-2), ("ble", 1e-2)]
)
def test_carrier_offsets_are_measured_beyond_the_enrolled_range(signal, spread):
    rng, sent = np.random.default_rng(0), clean(signal)
    aligner = Aligner.fit(heard(sent, rng.normal(0, spread, 40), rng))
    offsets = np.linspace(-5, 5, 21) * spread
    aligned = aligner.align(heard(sent, offsets, rng))
    assert np.std(aligned.offset - offsets) < spread / 50
    assert np.median(aligned.misfit) == pytest.approx(0.05**2, rel=0.35)


def test_multipath_is_noticed_and_removed():
    rng, sent = np.random.default_rng(1), clean("wifi")
    taps = hiss(rng, 120, 5) * 0.4 + [1, 0, 0, 0, 0]
    echoed = np.stack([np.convolve(sent, channel)[: len(sent)] for channel in taps])
    offsets = rng.normal(0, 1e-3, len(echoed))
    iq = heard(echoed, offsets, rng)
    aligned = Aligner.fit(iq[:80]).align(iq[80:])
    assert np.median(aligned.misfit) < 0.01
    assert np.median(Aligner.fit(iq[:80], equalise=False).align(iq[80:]).misfit) > 0.1
    assert np.std(aligned.offset - offsets[80:]) < 3e-5
    assert Aligner.fit(heard(sent, offsets, rng)).equaliser is None


def test_silence_that_a_recorder_inserted_is_taken_out():
    rng, sent = np.random.default_rng(2), clean("ble")
    iq = heard(sent, np.zeros(20), rng)
    aligner = Aligner.fit(iq)
    broken = np.concatenate([iq[0, 6:200], np.zeros(6, np.complex64), iq[0, 200:]])
    np.testing.assert_allclose(
        aligner.align(broken[None]).iq[0, 6:], aligner.align(iq[:1]).iq[0, 6:], atol=0.02
    )
    assert not Aligner.fit(heard(clean("adsb"), np.zeros(20), rng)).closes_gaps


def messages(modulation, devices, own_address, preamble_bits):
    rng, labels = np.random.default_rng(3), np.arange(devices).repeat(15)
    tails = rng.integers(0, 2, (len(labels), BITS - preamble_bits))
    tails[:, 0] = np.arange(len(labels)) % 2
    head = np.tile(rng.integers(0, 2, preamble_bits), (len(labels), 1))
    bits = np.hstack([head, tails[labels] if own_address else tails]).repeat(4, axis=1)
    sent = {"ook": bits, "psk": 2 * bits - 1, "fsk": np.exp(1j * np.pi / 8 * (2 * bits - 1).cumsum(axis=1))}
    return Frames.of(heard(sent[modulation], rng.normal(0, 2e-3, devices)[labels], rng, 0.1), 1.0), labels


@pytest.mark.parametrize("modulation", ["ook", "fsk", "psk"])
@pytest.mark.parametrize(("devices", "own_address"), [(6, True), (2, True), (6, False), (1, False)])
def test_the_stretch_ends_before_the_first_bit_that_differs(modulation, devices, own_address):
    stretch = common_stretch(*messages(modulation, devices, own_address, PREAMBLE_BITS))
    assert stretch.first == 0
    assert 4 * (PREAMBLE_BITS - 4) <= stretch.stop <= 4 * PREAMBLE_BITS


@pytest.mark.parametrize("modulation", ["ook", "fsk", "psk"])
def test_messages_without_a_preamble_have_no_stretch(modulation):
    assert common_stretch(*messages(modulation, 6, True, 0)) is None


@pytest.mark.parametrize("devices", [1, 2, 10])
def test_what_equalising_leaves_at_its_block_edges_is_not_taken_for_bits(devices):
    frames = Site("wifi", seed=5).frames(devices, 8, receivers=3, equalised=True)
    stretch = common_stretch(Frames.of(frames.iq, 1.0), np.arange(devices).repeat(24))
    assert (stretch.first, stretch.stop) == (0, 256)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(8, 120))
def test_a_sample_is_shared_fairly_among_devices(sizes, most):
    labels = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    rows = evenly(labels, most)
    taken = np.bincount(labels[rows], minlength=len(sizes))
    assert len(np.unique(rows)) == len(rows)
    assert min(most, sum(sizes)) - len(sizes) < len(rows) <= most
    np.testing.assert_array_equal(taken, np.minimum(sizes, taken.max()))


@pytest.mark.parametrize("rows", [40, 150, 2000])
@pytest.mark.parametrize("cheap", [False, True])
def test_whitening_predicts_the_variance_of_frames_it_has_not_seen(rows, cheap):
    rng = np.random.default_rng(4)
    mixing = np.vstack([np.eye(100), rng.normal(size=(4, 100))])
    seen, fresh = ((rng.normal(size=(count, 104)) @ mixing).astype(np.float32) for count in (rows, 4000))
    found = whitening(seen, np.arange(rows), rows, expecting(100))[cheap]
    assert found.of(fresh).var(axis=0).mean() == pytest.approx(found.variance.mean(), rel=0.2)
    np.testing.assert_allclose(
        fresh @ found.projection(np.eye(100)[:, :3]), found.of(fresh)[:, :3], atol=1e-3
    )
    assert np.linalg.eigvalsh(np.cov(found.of(fresh).T))[-1] < np.linalg.eigvalsh(np.cov(fresh.T))[-1] / 8


def test_a_noisy_band_is_discounted_in_that_frame_alone():
    rng, labels = np.random.default_rng(5), np.arange(12).repeat(100)
    centres = rng.normal(size=(12, 4)) @ rng.normal(size=(4, 260)) * 0.4
    vectors = (centres[labels] + rng.normal(size=(len(labels), 260))).astype(np.float32)
    subspace = Subspace.fit(vectors, labels, np.arange(len(labels)), expecting(260)).subspace
    faded = (centres[labels] + rng.normal(size=vectors.shape) * np.where(np.arange(260) < 40, 6, 1)).astype(
        "f4"
    )
    truth = subspace.split(centres - subspace.mean)[0][labels]
    reading = subspace.read(faded)
    assert np.var(reading.position - truth) < 0.4 * np.var(subspace.split(faded - subspace.mean)[0] - truth)
    assert reading.noise.mean() > 1.15 * subspace.read(vectors).noise.mean()
