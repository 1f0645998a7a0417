from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_sensors import RATE, TUNING, TYRE, Sensor, noise
from threadpoolctl import threadpool_limits

from emitprint.encoders.physical.bursts import BATCH_SAMPLES
from emitprint.encoders.physical.features import CARRIER, COLUMN, KEYING_RATE, Modulation
from emitprint.encoders.physical.table import feature_table, measure
from emitprint.encoders.physical.timing import keying_period
from emitprint.io.frames import Frames
from emitprint.signals.dsp import resample


def mean_of(sensor, title, **conditions):
    return feature_table(sensor.frames(6, **conditions))[title].mean()


@pytest.mark.parametrize("conditions", [{}, {"snr_db": 6}, {"gain": 2}, {"gain": 10}], ids=str)
@pytest.mark.parametrize(
    ("sensor", "modulation", "chips_a_period"),
    [
        (Sensor(31_234, "pwm", 5010), Modulation.OOK, 3),
        (Sensor(-88_000, "ppm", 4000), Modulation.OOK, 3),
        (Sensor(-700, "manchester", 4096), Modulation.OOK, 2),
        (TYRE, Modulation.FSK, 2),
        (Sensor(24e3, "manchester", 4800, 5e3), Modulation.FSK, 2),
    ],
)
def test_carrier_and_clock_are_true_when_weak_or_clipped(sensor, modulation, chips_a_period, conditions):
    bursts = measure(sensor.frames(5, **conditions), TUNING)
    assert (bursts.modulation == modulation).all()
    assert bursts.values[:, CARRIER].mean() - TUNING == pytest.approx(sensor.carrier, abs=250)
    assert np.median(bursts.values[:, KEYING_RATE]) == pytest.approx(
        sensor.chip_rate / chips_a_period, rel=1e-3
    )


@pytest.mark.parametrize(
    ("sensor", "flaw", "title", "expected", "tolerance"),
    [
        (Sensor(), {"stretch": 12e-6}, "pulse width (%)", 2.0, 0.05),  # of 600 us
        (Sensor(), {"pulse_slope": 4e6}, "pulse chirp (Hz)", 192, 15),  # between thirds 48 us long
        (Sensor(), {"burst_slope": -20e3}, "burst chirp (Hz/ms)", -20, 0.5),
        (Sensor(), {"kick": 0.5}, "turn-on phase (deg)", 9.7, 2),  # 0.17 rad over the first 24 us
        (Sensor(), {"rise": 28e-6}, "rise time (us)", 20, 2),
        (Sensor(), {"fall": 28e-6}, "fall time (us)", 20, 2),
        (Sensor(), {"sag": 500}, "droop (%)", 3.8, 0.4),  # between halves 72 us long
        (TYRE, {"deviation": 35.4e3}, "deviation (Hz)", 400, 40),
        (TYRE, {"stretch": 3e-6}, "mark bias (%)", 2.9, 0.3),  # of 104 us
        (TYRE, {"burst_slope": 100e3}, "burst chirp (Hz/ms)", 100, 20),
    ],
)
def test_each_feature_follows_its_flaw(sensor, flaw, title, expected, tolerance):
    change = mean_of(replace(sensor, **flaw), title) - mean_of(sensor, title)
    assert change == pytest.approx(expected, abs=tolerance)


def test_tone_settling_sees_a_slow_modulator():
    def settling(memory):
        steps = np.repeat(np.tile([0.5, -0.5], 60), 24)
        lagged = np.convolve(steps, (1 - memory) * memory ** np.arange(100))[: len(steps)]
        return feature_table(Frames.of([np.exp(1j * lagged.cumsum())], RATE))["tone settling (Hz)"][0]

    assert abs(settling(0.01)) < 20
    assert 100 < settling(0.7) < settling(0.8)


@pytest.mark.parametrize("code", ["pwm", "ppm", "manchester"])
@pytest.mark.parametrize("deviation", [0, 20e3])
def test_the_payload_moves_no_feature(code, deviation):
    sensor = Sensor(
        code=code, deviation=deviation, pulse_slope=4e6, kick=0.3, sag=200, stretch=5e-6, rise=20e-6
    )
    sparse = np.arange(60) % 5 == 0
    zeros, ones = (measure(sensor.frames(4, bits=bits.astype(int)), TUNING) for bits in (sparse, ~sparse))
    apart = np.abs(zeros.values.mean(axis=0) - ones.values.mean(axis=0))
    assert np.array_equal(np.isnan(zeros.values), np.isnan(ones.values))
    assert np.nanmax(apart / np.hypot(zeros.errors, ones.errors).mean(axis=0)) < 2.5


@pytest.mark.parametrize("sensor", [Sensor(), TYRE])
def test_stated_errors_match_the_scatter(sensor):
    bursts = measure(sensor.frames(40, snr_db=10), TUNING)
    for name in ("carrier", "keying rate", "burst chirp"):
        column = COLUMN[name]
        assert 0.5 < bursts.values[:, column].std() / np.median(bursts.errors[:, column]) < 1.6, name


def test_tones_over_half_the_rate_apart_keep_their_centre():
    table = feature_table(Sensor(6e3, "nrz", 17_240, 80e3).frames(6))
    assert table["carrier (Hz)"] == pytest.approx(6e3, abs=300)
    assert table["deviation (Hz)"] == pytest.approx(80e3, abs=300)


@pytest.mark.parametrize("sensor", [Sensor(), TYRE])
def test_a_dc_offset_near_the_signals_level_is_removed(sensor):
    frames = sensor.frames(3, snr_db=15)
    offset = feature_table(replace(frames, iq=frames.iq + np.complex64(0.5 + 0.5j)))
    assert offset["carrier (Hz)"] == pytest.approx(feature_table(frames)["carrier (Hz)"], abs=60)


def test_clipping_hides_the_amplitude_features():
    assert "rise time (us)" in feature_table(Sensor().frames(2, gain=0.8))
    assert not {"rise time (us)", "droop (%)"} & feature_table(Sensor().frames(2, gain=1.5)).keys()


@pytest.mark.parametrize("sensor", [Sensor(pulse_slope=4e6, rise=20e-6, fall=20e-6), TYRE])
def test_a_converted_rate_gives_the_same_features(sensor):
    rng = np.random.default_rng(0)
    rows = [resample(sensor.samples(rng, rate=1024e3), 1024e3, RATE) for _ in range(6)]
    converted, direct = measure(Frames.of_rows(rows, RATE), TUNING), measure(sensor.frames(6), TUNING)
    apart = np.abs(converted.values.mean(axis=0) - direct.values.mean(axis=0))
    assert np.nanmax(apart / np.hypot(converted.errors, direct.errors).mean(axis=0)) < 3


def test_tuning_and_offset_add_up_to_the_carrier():
    frames = Frames.join([Sensor(20e3).frames(2), Sensor(-30e3).frames(1, frequency=TUNING + 50e3)])
    assert feature_table(frames)["carrier (Hz)"] == pytest.approx(20e3, abs=30)
    unknown = frames[:2].with_columns(frequency=np.nan)
    assert measure(unknown, 868e6).values[:, CARRIER] == pytest.approx(868e6 + 20e3, abs=30)


@pytest.mark.parametrize("sensor", [Sensor(), TYRE])
def test_level_padding_and_a_missing_lead_in_do_not_matter(sensor):
    row = sensor.frames(1).iq[0]
    bursts = measure(Frames.of_rows([row, row * 2.0**-30, row[130:-130], np.tile(row, 2)], RATE), TUNING)
    np.testing.assert_array_equal(bursts.values[0], bursts.values[1])
    np.testing.assert_array_equal(bursts.values[0], measure(Frames.of([row], RATE), TUNING).values[0])
    assert np.nanmax(np.abs(bursts.values[2] - bursts.values[0]) / bursts.errors[0]) < 1.5


def test_a_row_is_measured_alike_alone_and_among_any_others():
    rng = np.random.default_rng(0)
    sensors = [
        Sensor(),
        Sensor(stretch=9e-6),
        Sensor(chip_rate=2500, code="nrz"),
        TYRE,
        Sensor(0, "nrz", 4800, 9e3),
    ]
    conditions = [{}, {"snr_db": 7}, {"gain": 8}]
    rows = [unit.samples(rng, **heard) for unit in sensors for heard in conditions for _ in range(6)]
    rows += [noise(rng, length) for length in (0, 31, 40, 1500, 7400)] + [0 * rows[0], np.nan * rows[0]]
    frames = Frames.of_rows([rows[row] for row in rng.permutation(len(rows))], RATE)
    littered = np.where(np.arange(frames.width) < frames.length[:, None], frames.iq, np.complex64(3))
    assert frames.length.sum() > BATCH_SAMPLES  # so that threads share them
    with threadpool_limits(2):
        together = measure(replace(frames, iq=littered), TUNING)
    assert set(together.modulation) == set(Modulation)
    for row, samples in enumerate(frames.rows()):
        alone = measure(Frames.of([samples], RATE), TUNING)
        assert alone.modulation[0] == together.modulation[row]
        np.testing.assert_allclose(alone.errors[0], together.errors[row], rtol=1e-3)
        assert not (np.abs(alone.values[0] - together.values[row]) > 1e-3 * alone.errors[0]).any()


@pytest.mark.parametrize("phases", [2, 4])
def test_phase_keying_gives_its_carrier_and_symbol_rate(phases):
    rng = np.random.default_rng(0)
    symbols = np.exp(2j * np.pi * rng.integers(phases, size=500) / phases).repeat(10)
    row = np.convolve(symbols, np.hanning(9) / 4, "same") * np.exp(2j * np.pi * 12e3 / RATE * np.arange(5000))
    bursts = measure(Frames.of([row + 0.05 * noise(rng, 5000)], RATE), TUNING)
    assert bursts.modulation[0] == Modulation.OTHER
    assert bursts.values[0, [CARRIER, KEYING_RATE]] == pytest.approx([TUNING + 12e3, 25e3], abs=10)


def test_bandwidth_and_ripple_describe_noise():
    rng = np.random.default_rng(0)
    spread = 10e3  # of a Gaussian spectrum; the bandwidth is twice that
    shape = np.exp(-np.square(np.fft.fftfreq(20_000, 1 / RATE) / spread) / 4)
    table = feature_table(Frames.of([np.fft.ifft(noise(rng, 20_000) * shape)], RATE))
    assert table["bandwidth (Hz)"] == pytest.approx(2 * spread, rel=0.1)
    assert table["envelope ripple (%)"] == pytest.approx(100 * np.sqrt(1 - np.pi / 4), abs=2)  # Rayleigh's


@pytest.mark.parametrize("smoothing", [1, 8, 40])
def test_noise_seldom_has_a_keying_rate(smoothing):
    rng = np.random.default_rng(smoothing)
    rows = [np.convolve(noise(rng, 6000), np.hanning(smoothing + 2)) for _ in range(20)]
    assert np.isfinite(measure(Frames.of_rows(rows, RATE), None).values[:, KEYING_RATE]).sum() <= 1


def test_peaks_of_noise_between_pulses_are_no_symbols():
    rng = np.random.default_rng(0)
    sensor = Sensor(code="ppm", chip_rate=1000)
    row = sensor.samples(rng, snr_db=40)
    for start in np.flatnonzero(np.convolve(np.abs(row) > 0.3, np.ones(41), "same") == 0)[200::400]:
        row[start : start + 5] = 1
    table = feature_table(Frames.of([row], RATE))
    assert table["carrier (Hz)"] == pytest.approx(sensor.carrier, abs=20)
    assert table["keying rate (Hz)"] == pytest.approx(1000 / 3, rel=1e-4)


def test_intervals_off_the_clock_do_not_bias_the_period():
    rng = np.random.default_rng(0)
    for share in (0.3, 0.7):
        starts = np.where(rng.random(60) < share, 610.35, 1129.15).cumsum() + rng.normal(0, 0.4, 60)
        assert keying_period(starts[None]).value.item() == pytest.approx(610.35, abs=0.25)


@given(st.integers(0, 2**32), st.integers(1, 1500), st.integers(1, 60), st.floats(0, 1), st.booleans())
def test_any_samples_give_finite_features_or_none(seed, length, run, share, steady):
    rng = np.random.default_rng(seed)
    gate = (rng.random(length) < share).repeat(run)[:length]
    turns = rng.choice(rng.uniform(-3, 3, 2), length).repeat(rng.integers(1, 20))[:length]
    bursts = measure(
        Frames.of([gate * (np.exp(1j * turns.cumsum()) if steady else noise(rng, length))], RATE), None
    )
    assert np.array_equal(np.isfinite(bursts.values), bursts.errors >= 0)
    assert np.isfinite(bursts.values[0, CARRIER]) == (bursts.modulation[0] != Modulation.NONE)
