import csv
import zlib
from itertools import groupby

import made_packets
import numpy as np
import pytest
from made_bursts import tone
from made_packets import likeness, shifted, simulated, white
from scipy.signal import resample_poly

from emitprint.errors import UsageError
from emitprint.signals.front_end import Tuning
from emitprint.signals.wifi.coding import CERTAIN, decode_all
from emitprint.signals.wifi.payload import sender_of
from emitprint.signals.wifi.preamble import LONG, SHORT
from emitprint.simulate import Spread

AT_20M = Tuning(20e6)


def detect(samples, stream=AT_20M, signal="wifi", working=None, **division):
    return made_packets.detect(samples, signal, stream, working, **division)


def preamble(time, carrier=0.0):
    """The standard's training fields, at any times in seconds from the packet's start."""
    tones = np.exp(2j * np.pi * np.outer(time, np.fft.fftfreq(64, 1 / 20e6)))
    fields = np.where(time < 8e-6, tones @ SHORT, tones @ LONG) / np.sqrt(52)
    return fields * ((time >= 0) & (time < 16e-6)) * np.exp(2j * np.pi * carrier * time)


def echoes(samples, rng):
    taps = rng.standard_normal(24).view(complex) * np.exp(-np.arange(12) / 2)
    return np.convolve(samples, taps / np.linalg.norm(taps))


@pytest.mark.parametrize("trouble", ["none", "echoes", "noise", "neighbours", "all", "wide and off-tuned"])
def test_real_packets_match_an_independent_decode(data, trouble):
    with (data / "wifi" / "frames.csv").open() as table:
        files = [(name, list(rows)) for name, rows in groupby(csv.DictReader(table), lambda row: row["file"])]
    rng = np.random.default_rng(0)
    right = []
    for name, rows in files:
        samples = np.fromfile(data / "wifi" / name, "<i2").astype(np.float32).view(np.complex64)
        level, stream = np.std(samples[20:300]), Tuning(20e6, 5200e6)
        if trouble in ("neighbours", "all"):
            for row in rows[1::2]:
                samples[int(row["sample_offset"]) :][: int(row["length_samples"])] *= 10
        if trouble in ("echoes", "all"):
            samples = echoes(samples, rng)
        if trouble in ("noise", "all"):
            samples = samples + white(len(samples)) * level / 10
        if trouble == "wide and off-tuned":
            samples, stream = resample_poly(samples, 2, 1), Tuning(40e6, 5192.5e6)
            samples = shifted(samples, 7.5e6, 40e6)
        bursts = detect(samples, stream)
        assert len(bursts) == len(rows)
        for burst, row in zip(bursts, rows, strict=True):
            assert abs(burst.start * 20e6 / stream.sample_rate - int(row["sample_offset"])) <= 4
            assert abs(burst.span * 20e6 / stream.sample_rate - int(row["length_samples"])) <= 80
            assert (burst.frequency, burst.reason) == (5200e6, None)
            if row["phy"] == "legacy" and row["transmitter_address"]:
                right.append(burst.claimed == row["transmitter_address"])
                assert burst.claimed in (None, row["transmitter_address"])
            else:
                assert burst.claimed is None
    assert len(right) == 165
    assert np.mean(right) >= (0.95 if trouble == "all" else 1)


@pytest.mark.parametrize(
    ("mbps", "length"), [(6, 4095), (9, 60), (12, 28), (18, 60), (24, 60), (36, 300), (48, 60), (54, 1500)]
)
def test_addresses_are_read_at_every_rate(mbps, length):
    linear = {"compression": Spread(0, 0), "am_pm_deg": Spread(0, 0)}  # as 64-QAM needs
    samples, _, recording = simulated(
        f"wifi:mbps={mbps},length={length}", packets=1, snr_db=35, traits=linear
    )
    assert [burst.claimed for burst in detect(samples)] == list(recording.claimed)
    assert [burst.claimed for burst in detect(samples, signal="wifi:addresses=false")] == [None, None]


def test_addresses_are_read_under_a_dc_offset_as_strong_as_the_packets():
    samples, _, recording = simulated("wifi:mbps=36", snr_db=30)
    samples = samples * tone(len(samples) / 20e6, 20e6, 0, 100e3) + np.abs(samples).max() / 3
    assert [burst.claimed for burst in detect(samples)] == list(recording.claimed)


def test_a_long_packet_is_read_despite_a_clock_offset():
    samples, _, recording = simulated("wifi:mbps=12,length=4000", packets=1, snr_db=30)
    fast = resample_poly(samples, 25001, 25000)  # 40 ppm
    assert [burst.claimed for burst in detect(fast)] == list(recording.claimed)


@pytest.mark.parametrize(
    ("rate", "tuned", "offset"),
    [(20e6, None, 0), (25e6, 2459e6, 3e6), (30.72e6, None, -4e6), (61.44e6, 2440e6, 22e6)],
)
@pytest.mark.parametrize("delay", [0, 0.3, 0.5])
def test_a_frame_is_the_preamble_from_its_start_with_its_carrier_offset(rate, tuned, offset, delay):
    samples = preamble((np.arange(4000) - 1000 - delay) / rate, offset + 83e3) + white(4000) / 100
    (burst,) = detect(samples, Tuning(rate, tuned))
    assert abs(burst.start - 1000 - delay) <= 0.6
    assert burst.frequency == (tuned and 2462e6)
    assert len(burst.iq) == 256
    assert likeness(burst.iq[8:190], preamble(np.arange(256) / 25e6, 83e3)[8:190]) > 0.998


def test_another_working_rate_and_a_lead_are_honoured():
    samples = preamble((np.arange(4000) - 1000) / 25e6) + white(4000) / 100
    (burst,) = detect(samples, Tuning(25e6), "wifi:lead=25", Tuning(20e6))
    assert len(burst.iq) == 225
    assert likeness(burst.iq, preamble(np.arange(-20, 205) / 20e6)) > 0.99


def test_equalising_removes_the_channel_and_keeps_the_carrier_offset():
    sent = preamble((np.arange(2000) - 500) / 20e6, -120e3)
    samples = 0.01 * (np.convolve(sent, [1, 0.3j, -0.5], "same") + white(2000) / 300)
    expected = preamble(np.arange(256) / 25e6, -120e3)[20:150] * np.sqrt(52) / 64
    (raw,), (levelled,) = detect(samples), detect(samples, signal="wifi:equalised")
    assert likeness(raw.iq[20:150], expected) < 0.92
    assert likeness(levelled.iq[20:150], expected) > 0.995
    assert np.std(levelled.iq[20:150]) == pytest.approx(np.std(expected), rel=0.03)


def test_packets_on_two_channels_at_once_are_both_found():
    time = np.arange(20000) / 60e6
    samples = preamble(time - 20e-6, -12.5e6) + preamble(time - 90e-6, 12.5e6) + white(20000) / 100
    samples += preamble(time - 200e-6, -12.5e6) + 10 * preamble(time - 203e-6, 12.5e6)
    found = [(burst.start, burst.frequency) for burst in detect(samples, Tuning(60e6, 2424.5e6))]
    assert found == [(1200, 2412e6), (5400, 2437e6), (12000, 2412e6), (12180, 2437e6)]


def test_packets_across_windows_are_found_once_however_the_stream_is_divided():
    packets, _, recording = simulated("wifi", packets=2, snr_db=25)
    samples = np.tile(packets, (1 << 21) // len(packets) + 1)
    whole, divided = detect(samples), detect(samples, size=77777)
    assert [burst.claimed for burst in whole] == list(recording.claimed) * (len(samples) // len(packets))
    assert [(b.start, b.iq.tobytes()) for b in divided] == [(b.start, b.iq.tobytes()) for b in whole]


@pytest.mark.parametrize("rate", [20e6, 25e6])
@pytest.mark.parametrize(
    ("noisy", "carrier_db", "offset"), [(1, -99, 0), (1, 0, 1.25e6), (1, 30, 0), (0, 0, 3e5)]
)
def test_noise_and_carriers_hold_no_packet(rate, noisy, carrier_db, offset):
    samples = noisy * white(1_000_000) + tone(1e6 / rate, rate, carrier_db, offset)
    assert detect(samples, Tuning(rate, 2462e6)) == []


@pytest.mark.parametrize("length", [0, 5, 300, 5000])
def test_short_and_silent_streams_give_nothing(length):
    assert detect(np.zeros(length), Tuning(20e6, 2462e6)) == []


def test_a_packet_whose_start_is_missing_is_cut_short():
    (burst,) = detect(preamble((np.arange(1000) + 25) / 20e6) + white(1000) / 100)
    assert (burst.start, burst.reason) == (0, "cut short")


@pytest.mark.parametrize(
    ("signal", "rate", "message"),
    [("wifi", 10e6, "20"), ("wifi:lead=-1", 20e6, "lead"), ("wifi:lead=8,equalised", 20e6, "no lead")],
)
def test_impossible_requests_are_refused(signal, rate, message):
    with pytest.raises(UsageError, match=message):
        detect(np.zeros(10), Tuning(rate), signal)


def test_the_decoder_corrects_errors_in_codes_of_any_length():
    rng = np.random.default_rng(0)
    messages = [np.r_[rng.integers(2, size=length), [0] * 6] for length in (1, 250, 3000)]
    codes = []
    for bits in messages:
        coded = [
            np.convolve(bits, taps)[: len(bits)] % 2
            for taps in ([1, 0, 1, 1, 0, 1, 1], [1, 1, 1, 1, 0, 0, 1])
        ]
        soft = (2 * np.column_stack(coded) - 1) * CERTAIN
        soft.ravel()[5::23] *= -1
        codes.append(soft)
    for decoded, bits in zip(decode_all(codes), messages, strict=True):
        np.testing.assert_array_equal(decoded, bits)


def test_only_an_intact_frame_with_a_sender_gives_an_address():
    def checked(frame):
        return frame + zlib.crc32(frame).to_bytes(4, "little")

    request_to_send = bytes.fromhex("b400 0000 020000000001 0b1c2d3e4f50")
    assert sender_of(checked(request_to_send)) == "0a:1c:2d:3e:4f:50"
    assert sender_of(request_to_send + bytes(4)) is None
    assert sender_of(checked(bytes.fromhex("d400 0000 020000000001"))) is None
