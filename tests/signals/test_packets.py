"""What the Mode S, BLE and LoRa front ends all promise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_packets import detect, front_end, likeness, shifted, simulated, white
from threadpoolctl import threadpool_limits

from emitprint.errors import UsageError
from emitprint.signals.excerpts import Excerpter, rows_at
from emitprint.signals.front_end import Tuning
from emitprint.signals.packets import peaks

USUAL_RATES = {"adsb": 2e6, "ble": 4e6, "lora": 1e6}
each_signal = pytest.mark.parametrize("signal", USUAL_RATES)


@each_signal
@pytest.mark.parametrize(("noise", "carrier"), [(1, 0), (1, 3), (0.001, 1), (0, 1), (0, 0)])
def test_noise_and_a_plain_carrier_hold_no_packet(signal, noise, carrier):
    samples = noise * white(1_000_000) + carrier * shifted(np.ones(1_000_000), 0.013, 1)
    assert detect(samples, signal, Tuning(USUAL_RATES[signal])) == []


@each_signal
@pytest.mark.parametrize("other", ["fsk", "wifi", "adsb", "ble", "lora"])
def test_other_signals_hold_no_packet(signal, other):
    samples, _, _ = simulated(other, packets=2)
    found = detect(samples, signal, Tuning(USUAL_RATES[signal]))
    assert found == [] or signal == other


@pytest.mark.parametrize(
    ("signal", "rate", "offset", "snr_db"),
    [
        ("adsb", 2e6, 0, 25),
        ("adsb", 2.4e6, 150e3, 20),
        ("adsb", 4e6, -1e6, 20),
        ("adsb", 10e6, 2.5e6, 12),
        ("ble", 2e6, 0, 20),
        ("ble", 4e6, 0, 7),
        ("ble:channel=38", 4e6, 1e6, 20),
        ("ble:channel=39", 12_345_678, -3.3e6, 20),
        ("lora", 125e3, 0, 20),
        ("lora", 1e6, 300e3, -10),
        ("lora", 2.048e6, -700e3, 20),
        ("lora:sf=8,bandwidth=250k", 1_234_567, 50e3, 20),
    ],
)
def test_packets_are_placed_and_read_at_any_rate_and_tuning(signal, rate, offset, snr_db):
    samples, stream, truth = simulated(
        signal, sample_rate=rate, offset=offset, snr_db=snr_db, level_spread_db=0
    )
    bursts = detect(samples, truth.signal, stream)
    assert [burst.start for burst in bursts] == pytest.approx(truth.starts, abs=1.5)
    assert [burst.span for burst in bursts] == pytest.approx(
        [note.length for note in truth.annotations], abs=2
    )
    assert [burst.snr_db for burst in bursts] == pytest.approx([snr_db] * 6, abs=4)
    assert {(burst.frequency, burst.reason) for burst in bursts} == {(stream.frequency + offset, None)}
    assert {(burst.iq.shape, burst.iq.dtype.name) for burst in bursts} == {(bursts[0].iq.shape, "complex64")}
    if truth.signal != "lora":
        assert tuple(burst.claimed for burst in bursts) == truth.claimed


@pytest.mark.parametrize(("signal", "packets"), [("adsb", 150), ("ble", 60), ("lora", 6)])
def test_bursts_do_not_depend_on_the_blocks(signal, packets):
    samples, stream, _ = simulated(signal, packets=packets, sample_rate=USUAL_RATES[signal], snr_db=30)
    with threadpool_limits(2):
        whole = detect(samples, signal, stream)
    assert len(whole) == 2 * packets
    for size in (997, 65_536):
        pieces = detect(samples, signal, stream, size=size)
        assert [(b.start, b.span, b.claimed) for b in pieces] == [(b.start, b.span, b.claimed) for b in whole]
        np.testing.assert_allclose([b.iq for b in pieces], [b.iq for b in whole], atol=1e-5)


@each_signal
def test_a_burst_comes_within_200_ms_of_its_end(signal):
    samples, stream, _ = simulated(signal, sample_rate=USUAL_RATES[signal], snr_db=30)
    size = round(0.005 * stream.sample_rate)
    samples = np.append(samples, white(40 * size) * np.abs(samples[:100]).mean())
    finder = front_end(signal, stream)
    waits = [
        (at + size - burst.start - burst.span) / stream.sample_rate
        for at in range(0, len(samples), size)
        for burst in finder.push(samples[at : at + size])
    ]
    assert len(waits) == 6
    assert 0 <= min(waits) <= max(waits) < 0.2


@pytest.mark.parametrize(("signal", "fast"), [("adsb", 20e6), ("ble", 10e6), ("lora", 2.4e6)])
def test_a_device_gives_the_same_frame_from_any_receiver_setting(signal, fast):
    site = {"devices": 1, "packets": 1, "snr_db": 40, "perfect_receivers": True}
    usual, stream, _ = simulated(signal, **site)
    wide, other, _ = simulated(signal, sample_rate=fast, offset=fast / 8, **site)
    working = front_end(signal, stream).working
    (first,), (second,) = detect(usual, signal, stream), detect(wide, signal, other, working)
    assert likeness(first.iq, second.iq) > 0.98


@each_signal
@pytest.mark.parametrize("scale", [1e-7, 1e9])
def test_neither_the_scale_nor_a_dc_offset_nor_a_lack_of_noise_matters(signal, scale):
    samples, stream, truth = simulated(signal, packets=1, snr_db=150, bits=0, perfect_receivers=True)
    for offset in (0, 0.05):
        bursts = detect((samples + offset) * scale, signal, stream)
        assert [burst.start for burst in bursts] == pytest.approx(truth.starts, abs=1.5)
        assert all(np.isfinite([burst.snr_db, *burst.iq]).all() for burst in bursts)


@each_signal
def test_a_stream_may_end_anywhere(signal):
    samples, stream, truth = simulated(signal, devices=1, packets=1, snr_db=30)
    start, length = truth.annotations[0].start, truth.annotations[0].length
    for end in (0, 1, 40, start + 10, start + length // 20, start + 3 * length // 4):
        for burst in detect(samples[:end], signal, stream):
            assert 0 <= burst.start < burst.start + burst.span <= end
            assert burst.claimed is None
            assert np.isfinite(burst.iq).all()


@pytest.mark.parametrize(
    ("signal", "stream", "cause"),
    [
        ("adsb", Tuning(1e6), "2 MS/s or more, not 1 MS/s"),
        ("adsb", Tuning(2e6, 978e6), "1090 MHz, but 2 MS/s tuned to 978 MHz"),
        ("ble", Tuning(1e6, 2402e6), "2 MS/s or more"),
        ("ble", Tuning(4e6, 2440e6), "covers none"),
        ("lora", Tuning(48e3), "125 kS/s or more"),
        ("lora:bandwidth=500k", Tuning(250e3), "500 kS/s or more"),
        ("lora", Tuning(868e6), "64 MS/s or less"),
        ("lora:sf=13", Tuning(1e6), "7 to 12"),
        ("lora:bandwidth=200k", Tuning(1e6), "125k, 250k or 500k"),
        ("lora:channel=high", Tuning(1e6), "not a rate or frequency"),
    ],
)
def test_an_inadequate_stream_or_a_wrong_option_is_refused(signal, stream, cause):
    with pytest.raises(UsageError, match=cause):
        front_end(signal, stream)


@given(
    rate=st.sampled_from([1e6, 2.048e6, 2.4e6, 3_141_593]),
    new_rate=st.sampled_from([0.5e6, 1e6, 4e6]),
    start=st.floats(300, 700),
    centre=st.floats(-2e5, 2e5),
    tone=st.floats(-1.5e5, 1.5e5),
)
def test_an_excerpt_of_a_tone_is_that_tone_at_the_new_times(rate, new_rate, start, centre, tone):
    samples = shifted(np.ones(2000), centre + tone, rate).astype(np.complex64)
    starts = np.array([start, start + 123.4])
    rows = Excerpter(rate, new_rate, 64, 2e5, 3e5)(samples, starts, centre)
    time = starts[:, None] / rate + np.arange(64) / new_rate
    np.testing.assert_allclose(rows, np.exp(2j * np.pi * (tone * time + centre * start / rate)), atol=0.03)


def test_rows_beyond_the_samples_are_silent():
    rows = rows_at(np.arange(1, 5), np.array([-9, -1, 1, 3, 9]), 3)
    assert rows.tolist() == [[0, 0, 0], [0, 1, 2], [2, 3, 4], [4, 0, 0], [0, 0, 0]]
    assert rows_at(np.arange(1, 3), np.array([-1, 0]), 4).tolist() == [[0, 1, 2, 0], [1, 2, 0, 0]]


def test_only_the_strongest_of_neighbours_is_a_peak():
    assert peaks(np.array([1, 3, 3, 2, 1]), np.array([0, 1, 2, 4, 9]), 2).tolist() == [0, 1, 0, 0, 1]
