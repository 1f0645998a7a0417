import numpy as np
import pytest

from emitprint.encoders.handcrafted import handcrafted_features
from emitprint.encoders.intake import Intake
from emitprint.encoders.preambles import lora_preambles, recognised_preamble, wifi_preambles
from emitprint.io.frames import Frames
from emitprint.signals.dsp import unit_power
from emitprint.simulate import Site

WIFI = (25e6, next(wifi_preambles(25e6, 256)))
LORA = (1e6, next(preamble for preamble in lora_preambles(1e6, 8192) if preamble.period == 1024))


def impaired(ideal, rate, offset=0.0, gain_db=0.0, skew_deg=0.0, leakage_db=-80.0, rows=200):
    """Through a modulator whose I and Q arms differ, at 30 dB, each row with its own phase."""
    rng = np.random.default_rng(0)
    ideal = ideal / np.sqrt(np.mean(np.abs(ideal) ** 2))
    half = 10 ** (gain_db / 40) * np.exp(0.5j * np.radians(skew_deg))
    sent = half * ideal.real + 1j * ideal.imag / half + 10 ** (leakage_db / 20) * np.exp(0.7j)
    turns = offset / rate * np.arange(len(ideal)) + rng.random((rows, 1))
    noise = rng.normal(0, np.sqrt(0.001 / 2), (rows, len(ideal), 2)) @ [1, 1j]
    return unit_power(sent * np.exp(2j * np.pi * turns) + noise)


def samples(preamble):
    return np.array(preamble.i) + 1j * np.array(preamble.q)


@pytest.mark.parametrize(
    ("rate", "preamble", "offset", "gain_db", "skew_deg", "leakage_db"),
    [
        (*WIFI, 40e3, 0.5, 3, -30),
        (*WIFI, -300e3, -0.8, -2, -24),
        (*LORA, 150, 0.5, 3, -30),
        (*LORA, -7300, -0.3, 1, -40),  # fifteen times what one chirp's period can tell
    ],
)
def test_injected_impairments_are_measured(rate, preamble, offset, gain_db, skew_deg, leakage_db):
    iq = impaired(samples(preamble), rate, offset, gain_db, skew_deg, leakage_db, rows=40)
    measured = handcrafted_features(iq, rate, preamble).mean(axis=0)
    assert measured[0] == pytest.approx(offset, abs=rate * 1e-5)
    assert measured[1] == pytest.approx(gain_db, abs=0.03)
    assert measured[2] == pytest.approx(leakage_db, abs=0.3)
    assert np.degrees(measured[3]) == pytest.approx(skew_deg, abs=0.2)


def test_a_late_frame_is_aligned_first():
    rate, preamble = WIFI
    iq = impaired(np.pad(samples(preamble), (5, 0))[:256], rate, 40e3, 0.5, 0, -30)
    assert handcrafted_features(iq, rate, preamble).mean(axis=0)[1:3] == pytest.approx([0.5, -30], rel=0.06)


def test_the_mean_of_an_ideal_chirp_is_not_taken_for_leakage():
    rate, preamble = LORA
    assert 20 * np.log10(abs(samples(preamble).mean())) == pytest.approx(-21, abs=0.5)
    assert handcrafted_features(impaired(samples(preamble), rate, rows=4), rate, preamble)[:, 2].max() < -55


def test_without_a_preamble_the_imbalance_has_no_sign():
    tones = np.exp(2j * np.pi * np.arange(4096) / 16 * np.repeat([1, -1], 2048))
    for gain_db in (1.0, -1.0):
        measured = handcrafted_features(impaired(tones, 1e6, 0, gain_db, 0, -26, rows=1), 1e6, None)[0]
        assert measured[0] == pytest.approx(0, abs=40)
        assert measured[1:3] == pytest.approx([1.0, -26], rel=0.1)


def test_the_blind_offset_is_that_of_a_tone():
    iq = impaired(np.ones(256), 250e3, -31e3)
    assert handcrafted_features(iq, 250e3, None)[:, 0].mean() == pytest.approx(-31e3, abs=10)


@pytest.mark.parametrize("preamble", [None, WIFI[1]])
def test_degenerate_rows_give_finite_features(preamble):
    iq = np.zeros((3, 256), np.complex64)
    iq[1], iq[2, ::2] = 1, 1
    assert np.isfinite(handcrafted_features(iq, 25e6, preamble)).all()


@pytest.mark.parametrize(
    ("signal", "period"), [("wifi", 20), ("lora", 1024), ("lora:bandwidth=500k", 256), ("ble", None)]
)
def test_the_preamble_is_recognised_in_frames_that_name_no_signal(signal, period):
    made = Site(signal, seed=3).frames(3, 2)
    frames = Frames.of(made.iq, made.sample_rate)
    found = recognised_preamble(Intake.suiting(frames), frames)
    assert (found and found.period) == period
