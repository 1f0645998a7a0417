import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from made_bursts import RATE, add, detect, fsk, noise, ook, tone

from emitprint.signals.burst import BurstFrontEnd
from emitprint.signals.front_end import Tuning
from emitprint.specs import NoOptions


def assert_bursts(bursts, expected, rate=RATE, tolerance=40e-6):
    """`expected` lists each burst's start and duration in seconds."""
    found = np.array([(burst.start / rate, burst.span / rate) for burst in bursts]).reshape(-1, 2)
    np.testing.assert_allclose(found, np.reshape(expected, (-1, 2)), atol=tolerance, rtol=0)


def eight_bit(samples, gain):
    return (np.clip(np.floor(samples.view(np.float32) * float(gain)), -128, 127) + 0.5).view(
        np.complex64
    ) / 128


@pytest.mark.parametrize(("factor", "offset"), [(2, 0), (4, 0), (4, 200e3), (10, 0)])
def test_an_upsampled_recording_holds_the_same_bursts(factor, offset):
    narrow = add(noise(1.0, RATE), RATE, (0.4, fsk(0.05, RATE, offset=30e3, deviation=5e3, baud=4e3)))
    wide = soxr.resample(narrow.view(np.float32).reshape(-1, 2), 1, factor).view(np.complex64).ravel()
    wide *= np.exp(2j * np.pi * offset / (RATE * factor) * np.arange(len(wide)))
    assert_bursts(detect(wide, RATE * factor), [0.4, 0.05], RATE * factor)


def stream_of(pieces):
    front_end = BurstFrontEnd(Tuning(RATE), Tuning(RATE), NoOptions())
    return [burst for piece in pieces for burst in front_end.push(piece)] + front_end.flush()


@pytest.mark.parametrize("rate", [48e3, 250e3, 1.024e6, 2.4e6])
@pytest.mark.parametrize("seconds", [0.003, 0.05, 1.1])
def test_constant_envelope_bursts_are_found_with_their_edges(rate, seconds):
    burst = fsk(seconds, rate, offset=rate / 5, deviation=5e3, baud=4e3)
    bursts = detect(add(noise(seconds + 0.2, rate), rate, (0.1, burst)), rate)
    assert_bursts(bursts, [0.1, seconds], rate, tolerance=50e-6)
    assert bursts[0].reason is None
    assert bursts[0].snr_db == pytest.approx(20 + 10 * np.log10(max(RATE / rate, 1)), abs=1.5)


def test_a_narrow_burst_below_the_noise_of_a_wide_band_is_found():
    rate = 20e6  # 13 dB in 250 kHz is -6 dB in all
    samples = add(noise(0.03, rate), rate, (0.01, fsk(400e-6, rate, snr_db=13, offset=-6.3e6)))
    assert_bursts(detect(samples + 10, rate), [0.01, 400e-6], rate)


@pytest.mark.parametrize(
    ("width", "gap"), [(150e-6, 150e-6), (500e-6, 2e-3), (500e-6, 18e-3), (9e-3, 9e-3)], ids=str
)
def test_pulses_under_20_ms_apart_are_one_burst(width, gap):
    train = ook(30, width=width, gap=gap)
    seconds = len(train) / RATE
    again = 0.06 + seconds
    samples = add(noise(2), RATE, (0.05, train), (again, train), (again + seconds + 0.03, train))
    assert_bursts(detect(samples), [0.05, 2 * seconds + 0.01, again + seconds + 0.03, seconds])


def test_a_long_pulse_that_drifts_in_frequency_stays_with_its_train():
    time = np.arange(2250) / RATE
    drifting = tone(0.009, offset=18e3) * np.exp(1j * np.pi * (12e3 / 0.009) * time**2)
    assert_bursts(detect(add(noise(0.3), RATE, (0.1, drifting), (0.114, ook(21)))), [0.1, 0.0645])


def test_modulated_packets_10_ms_apart_are_separate():
    samples = add(noise(0.3), RATE, (0.1, fsk(0.01)), (0.12, fsk(0.01)))
    assert_bursts(detect(samples), [0.1, 0.01, 0.12, 0.01])


def test_a_packet_just_after_a_train_of_pulses_is_separate():
    samples = add(noise(0.3), RATE, (0.1, ook(9, snr_db=15)), (0.14, fsk(0.01)))
    assert_bursts(detect(samples), [0.1, 0.0205, 0.14, 0.01])


def test_a_fade_does_not_split_a_packet():
    packet = fsk(0.012, snr_db=25) * np.linspace(-0.4, 1, 3000, dtype=np.float32)
    assert_bursts(detect(add(noise(0.3), RATE, (0.1, packet))), [0.1, 0.012])


def stepped(samples, rate, gain):
    return samples * np.where(np.arange(len(samples)) / rate % 0.5 < 0.23, 1, gain).astype(np.float32)


BACKGROUNDS = {
    "noise": lambda samples, rate: samples,
    "dc spike": lambda samples, rate: samples + 15,
    "spur": lambda samples, rate: samples + tone(1, rate, snr_db=25, offset=-90e3),
    "gain up": lambda samples, rate: stepped(samples, rate, 10),
    "gain down under dc": lambda samples, rate: stepped(samples, rate, 0.3) + 1,
    "clipping": lambda samples, rate: eight_bit(samples, 30 * np.sqrt(RATE / rate)),
    "one bit of noise": lambda samples, rate: eight_bit(samples, 0.4 * np.sqrt(RATE / rate)),
    "impulses": lambda samples, rate: samples + 40 * (np.arange(len(samples)) % 7001 == 0),
    "silence first": lambda samples, rate: (samples + 3) * (np.arange(len(samples)) > 0.07 * rate),
    "padding last": lambda samples, rate: np.where(np.arange(len(samples)) < 0.9 * rate, samples, -30 - 30j),
    "tiny scale": lambda samples, rate: samples * 1e-8,
    "huge scale": lambda samples, rate: samples * 1e6,
}


@pytest.mark.parametrize("rate", [250e3, 1e6])
@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_background_gives_no_burst_and_hides_none(background, rate):
    assert detect(BACKGROUNDS[background](noise(1, rate), rate), rate) == []
    placed = [(0.1, fsk(0.01, rate, offset=60e3)), (0.24, ook(9, rate)), (0.51, ook(121, rate))]
    bursts = detect(BACKGROUNDS[background](add(noise(1, rate), rate, *placed), rate), rate)
    assert_bursts(bursts, [0.1, 0.01, 0.24, 0.0205, 0.51, 0.3005], rate, tolerance=150e-6)
    assert [burst.reason for burst in bursts] == [None] * 3


@pytest.mark.parametrize("snr_db", [0, 10, 100])
@pytest.mark.parametrize("begins", [0, 0.3])
def test_a_plain_carrier_is_no_burst(snr_db, begins):
    assert detect(add(noise(1), RATE, (begins, tone(1, snr_db=snr_db)))) == []


@pytest.mark.parametrize("length", [0, 1, 31, 32, 100, 70000])
def test_short_and_silent_streams_give_nothing(length):
    assert detect(np.zeros(length)) == detect(noise(1)[:length]) == []


def test_a_recording_without_noise_is_read():
    samples = add(np.zeros(100000, np.complex64), RATE, (0.1, ook(20)), (0.2, fsk(0.15)))
    assert_bursts(detect(samples), [0.1, 0.048, 0.2, 0.15])


@pytest.mark.parametrize(("before", "after"), [(0, 0.1), (0.1, 0), (0.001, 0.001), (0, 0)])
@pytest.mark.parametrize("burst", [fsk(0.01), fsk(0.4), ook(100)], ids=["packet", "long", "pulses"])
def test_a_burst_at_the_edge_of_a_file_is_usable(burst, before, after):
    seconds = len(burst) / RATE
    bursts = detect(add(noise(before + seconds + after), RATE, (before, burst)))
    assert_bursts(bursts, [before, seconds], tolerance=130e-6)
    assert bursts[0].reason is None


def test_unusable_bursts_say_why():
    placed = [(0, fsk(0.002)), (0.1, tone(0.01, snr_db=6)), (0.2, fsk(0.002)), (0.298, fsk(0.01))]
    reasons = [burst.reason for burst in detect(add(noise(0.3), RATE, *placed))]
    assert reasons == ["cut short", "too weak", None, "cut short"]


def test_a_frame_is_the_burst_between_two_margins_up_to_a_cap():
    samples = add(noise(1), RATE, (0.1, fsk(0.01, snr_db=30)), (0.3, fsk(0.5, snr_db=30)))
    short, long = detect(samples)
    np.testing.assert_array_equal(short.iq, samples[25000 - 125 : 27500 + 125])
    np.testing.assert_array_equal(long.iq, samples[75000 - 125 :][:32768])


@pytest.mark.parametrize(
    ("stray", "burst"),
    [
        (noise(400e-6) * 20, ook(20)),
        (tone(500e-6, offset=-60e3), ook(20)),
        (tone(500e-6, snr_db=8), ook(20, snr_db=25)),
        (tone(500e-6, offset=40e3), fsk(0.048)),
    ],
    ids=["noise", "other frequency", "weaker", "before a packet"],
)
def test_a_stray_pulse_does_not_take_over_the_start(stray, burst):
    assert_bursts(detect(add(noise(0.3), RATE, (0.095, stray), (0.1, burst))), [0.1, 0.048])


def test_a_gain_step_does_not_split_a_train_of_pulses():
    samples = add(noise(0.4), RATE, (0.1, ook(81)))
    assert_bursts(detect(stepped(samples, RATE, 8)), [0.1, 0.2005])


def test_interleaved_trains_at_different_frequencies_are_separate():
    samples = add(noise(0.4), RATE, (0.1, ook(41)), (0.1512, ook(41, offset=-70e3)))
    assert_bursts(detect(samples), [0.1, 0.1005, 0.1512, 0.1005])


def test_a_stronger_burst_in_the_frame_makes_it_unusable():
    rate = 2e6
    placed = [(0.05, fsk(0.02, rate, 15, offset=0)), (0.06, fsk(0.02, rate, 35, offset=700e3))]
    samples, stream = add(noise(0.2, rate), rate, *placed), Tuning(rate, 434e6)
    assert [burst.reason for burst in detect(samples, stream)] == ["overlapped by a stronger burst", None]
    assert [burst.reason for burst in detect(samples, stream, Tuning(RATE, 434e6))] == [None, None]


def busy_scene():
    placed = [
        (0, fsk(0.1)),
        (0.2, ook(150)),
        (0.3012, ook(9, offset=-80e3)),
        (0.655, fsk(0.01)),
        (1.4, ook(50)),
    ]
    samples = add(noise(1.5), RATE, *placed, (0.8, tone(0.4, snr_db=1)), (1.0, fsk(0.02, snr_db=30)))
    samples[180000:190000] = 0
    return stepped(samples, RATE, 2)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 375000), max_size=12), st.integers(700, 300000))
def test_bursts_do_not_depend_on_how_the_stream_is_divided(cuts, size):
    samples = busy_scene()
    whole = detect(samples)
    assert len(whole) >= 6
    assert all(first.start <= second.start for first, second in pairwise(whole))
    for edges in (sorted(cuts), range(size, len(samples), size)):
        for burst, expected in zip(stream_of(np.split(samples, edges)), whole, strict=True):
            assert vars(burst) | {"iq": burst.iq.tobytes()} == vars(expected) | {"iq": expected.iq.tobytes()}


@pytest.mark.parametrize("rate", [250e3, 350e3, 2.4e6])
def test_a_burst_is_given_within_120_ms_of_its_end(rate):
    starts = 0.1 + 0.151 * np.arange(6)
    samples = add(noise(1.1, rate), rate, *((start, fsk(0.01, rate)) for start in starts))
    front_end = BurstFrontEnd(Tuning(rate), Tuning(rate), NoOptions())
    given_at = [now for now, piece in enumerate(np.split(samples, 1100), 1) for _ in front_end.push(piece)]
    assert (np.array(given_at) / 1000 - starts - 0.01).max() < 0.12


@pytest.mark.parametrize(
    ("endless", "reported"),
    [(tone(1, snr_db=12), 0), (fsk(1, snr_db=12, offset=30e3, deviation=9e3), 1), (ook(401, snr_db=12), 1)],
    ids=["carrier", "modulated", "pulses"],
)
def test_an_endless_signal_neither_grows_memory_nor_hides_bursts(endless, reported):
    second = add(noise(1), RATE, (0, endless), (0.5, fsk(0.01, snr_db=30, offset=-70e3)))
    front_end = BurstFrontEnd(Tuning(RATE), Tuning(RATE), NoOptions())
    starts = [burst.start for burst in front_end.push(noise(1))]
    tracemalloc.start()
    for _ in range(20):
        starts += [burst.start for burst in front_end.push(second.copy())]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 4 * second.nbytes
    assert np.array(starts) / RATE == pytest.approx([1] * reported + list(np.arange(20) + 1.5), abs=2e-4)


@pytest.mark.parametrize(("rate", "tuned"), [(1e6, 433.7e6), (2.048e6, 434.5e6), (2.4e6, 433.92e6)])
def test_the_frame_is_the_same_whatever_the_rate_and_tuning(rate, tuned):
    def frame(rate, tuned):
        time = np.arange(round(0.01 * rate)) / rate
        ramp = np.clip(np.minimum(time, 0.01 - time) / 40e-6, 0, 1)
        burst = tone(0.01, rate, 45, 433.95e6 - tuned) * ramp * np.exp(4j * np.sin(2 * np.pi * 5e3 * time))
        samples = add(noise(0.1, rate), rate, (0.05, burst))
        (found,) = detect(samples, Tuning(rate, tuned), Tuning(RATE, 433.92e6))
        assert found.frequency == pytest.approx(433.92e6, abs=1e-3)
        return found.iq[:2700] / np.linalg.norm(found.iq[:2700])

    direct, converted = frame(RATE, 433.92e6), frame(rate, tuned)
    assert max(abs(np.vdot(direct, np.roll(converted, lag))) for lag in (-1, 0, 1)) > 0.985


@pytest.mark.parametrize(("rate", "tuned", "offset"), [(2.4e6, 433.92e6, -803e3), (250e3, 315e6, 41e3)])
def test_a_burst_outside_the_working_band_keeps_its_true_carrier(rate, tuned, offset):
    samples = add(noise(0.1, rate), rate, (0.03, tone(0.02, rate, 30, offset)))
    (burst,) = detect(samples, Tuning(rate, tuned), Tuning(RATE, 433.92e6))
    in_frame = np.angle(np.vdot(burst.iq[:-1], burst.iq[1:])) / (2 * np.pi) * RATE
    assert burst.frequency + in_frame == pytest.approx(tuned + offset, abs=100)
    assert burst.reason is None


def test_a_burst_outside_the_band_of_an_unknown_frequency_is_unusable():
    samples = add(noise(0.2, 1e6), 1e6, (0.03, tone(0.02, 1e6, 30, 400e3)), (0.1, tone(0.02, 1e6)))
    outside, inside = detect(samples, Tuning(1e6), Tuning(RATE, 433.92e6))
    assert "frequency is unknown" in outside.reason
    assert inside.reason is None
