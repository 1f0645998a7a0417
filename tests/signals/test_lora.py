import numpy as np
import pytest
from lora_phy import LoRaTransmitter
from made_packets import carrier_offset, detect, front_end, likeness, placed, shifted, simulated, white
from scipy.signal import resample_poly

from emitprint import Frames, Registry, UsageError, load
from emitprint.io.frames_file import write_frames
from emitprint.io.sigmf_writer import write_recording
from emitprint.signals.front_end import Tuning
from emitprint.signals.lora.modes import commonest_mode, only_in_mode
from emitprint.signals.lora.settings import LoraOptions, Mode
from emitprint.simulate import Spread

AT_1M = Tuning(1e6, 868.1e6)
SF7 = "lora:sf=7,bandwidth=125k"


def sent(sf=7, bandwidth=125e3, rate=1e6, payload=b"hello", preamble_len=8, **settings):
    """A packet from lora-phy, an independent implementation."""
    radio = LoRaTransmitter(sf, bandwidth, rate, preamble_len=preamble_len, **settings)
    return radio.modulate(radio.encode(np.frombuffer(payload, np.uint8)))


def places(bursts):
    return np.array([(burst.start, burst.span) for burst in bursts])


@pytest.mark.parametrize("bandwidth", [125e3, 250e3, 500e3])
@pytest.mark.parametrize("sf", range(7, 13))
def test_every_mode_is_found_unaided_and_cut_alike(sf, bandwidth):
    rate = 2 * bandwidth
    packet = sent(sf, bandwidth, rate)
    stream = placed(len(packet) + 9000, (4321, shifted(packet, 11e3, rate)), snr_db=10)
    (burst,) = detect(stream, "lora", Tuning(rate, 915e6))
    assert (burst.start, burst.span) == (4321, len(packet))
    assert len(burst.iq) == round(8.192e-3 * rate)
    clean = np.pad(packet[: 16 << sf], (0, len(burst.iq)))[: len(burst.iq)]
    assert not burst.iq[clean == 0].any()
    assert carrier_offset(burst.iq, clean, rate) == pytest.approx(11e3, abs=0.03 * bandwidth / 2**sf)


@pytest.mark.parametrize("offset", [-45e3, -31.25e3, -7e3, 0, 488, 31.25e3, 45e3])
def test_timing_and_carrier_offset_are_told_apart(offset):
    fine = np.r_[np.zeros(8000 + int(offset) % 7), shifted(sent(rate=4e6), offset, 4e6)]
    (burst,) = detect(placed(50_000, (0, resample_poly(fine, 1, 4)), snr_db=20), SF7, AT_1M)
    assert burst.iq.shape == (8192,)
    assert carrier_offset(burst.iq, sent()[:8192], 1e6) == pytest.approx(offset, abs=12)
    assert likeness(burst.iq, shifted(sent()[:8192], offset, 1e6)) > 0.995


@pytest.mark.parametrize(("sf", "in_band_db"), [(7, -5), (9, -11), (11, -16)])
def test_packets_are_found_below_the_noise_floor(sf, in_band_db):
    packet = sent(sf, rate=250e3)
    starts = np.arange(6) * (len(packet) + (9 << sf) + 77) + 1000
    packets = [(start, shifted(packet, start % 9000, 250e3)) for start in starts]
    bursts = detect(
        placed(starts[-1] + len(packet) + 999, *packets, snr_db=in_band_db - 3), "lora", Tuning(250e3)
    )
    assert [burst.start for burst in bursts] == pytest.approx(starts, abs=2)


def test_a_weak_packet_is_found_under_the_receivers_dc_offset():
    (burst,) = detect(placed(60_000, (9000, sent()), snr_db=0) + 8 - 3j, SF7, AT_1M)
    assert burst.start == pytest.approx(9000, abs=1)
    assert likeness(burst.iq, sent()[:8192]) > 0.88


def test_a_hopping_device_keeps_one_carrier_offset():
    packet, ppm, channels = sent(), -17, [868.1e6, 867.7e6, 868.3e6, 867.9e6]
    packets = [
        (2000 + 9000 * number, shifted(packet, channel * (1 + ppm / 1e6) - 868.05e6, 1e6))
        for number, channel in enumerate(channels)
    ]
    bursts = detect(placed(90_000, *packets), "lora", Tuning(1e6, 868.05e6), AT_1M)
    assert [burst.frequency for burst in bursts] == channels
    assert places(bursts).tolist() == [[start, len(packet)] for start, _ in packets]
    offsets = [carrier_offset(burst.iq, packet[:8192], 1e6) for burst in bursts]
    assert offsets == pytest.approx([868.1 * ppm] * 4, abs=5)


@pytest.mark.parametrize(
    ("heard", "channel", "nominal"),
    [
        (868.131e6, None, 868.1e6),
        (869.505e6, None, 869.525e6),
        (433.16e6, None, 433.175e6),
        (906.88e6, "906.875M", 906.875e6),
    ],
)
def test_the_nominal_channel(heard, channel, nominal):
    assert LoraOptions(channel=channel).nominal(heard) == nominal


def test_overlapping_packets_of_different_modes_come_in_order():
    slow, fast = sent(10), sent(7, 250e3)
    bursts = detect(placed(300_000, (3000, slow), (20_000, fast)), "lora", AT_1M, size=5000)
    assert places(bursts) == pytest.approx(np.array([(3000, len(slow)), (20_000, len(fast))]), abs=2)


@pytest.mark.parametrize("gap", [0, 300, 2500])
def test_packets_back_to_back_stay_apart(gap):
    packet = sent()
    starts = 1000 + np.arange(4) * (len(packet) + gap)
    bursts = detect(placed(180_000, *[(start, packet) for start in starts]), SF7, AT_1M)
    assert places(bursts) == pytest.approx(np.array([(start, len(packet)) for start in starts]), abs=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"preamble_len": 6},
        {"preamble_len": 16},
        {"preamble_len": 100},
        {"has_header": False},
        {"payload": bytes(255)},
    ],
    ids=["short preamble", "long preamble", "wake-up preamble", "implicit header", "longest"],
)
def test_the_span_covers_any_packet(settings):
    packet = sent(**settings)
    (burst,) = detect(placed(len(packet) + 30_000, (15_000, packet)), SF7, AT_1M, size=10_000)
    assert (burst.start, burst.span, burst.reason) == (15_000, len(packet), None)
    assert np.count_nonzero(burst.iq) == 1024 * min(settings.get("preamble_len", 8), 8)


def test_a_preamble_whose_beginning_was_not_recorded_is_unusable():
    stream = placed(60_000, (0, sent()))
    assert [burst.reason for burst in detect(stream, SF7, AT_1M)] == [None]
    for missed in (200, 1024, 1500):
        assert [burst.reason for burst in detect(stream[missed:], SF7, AT_1M)] == ["cut short"]


def test_a_slow_packet_from_a_poor_crystal_is_placed_and_followed():
    crystal = {"carrier_ppm": Spread(25)}
    samples, stream, truth = simulated("lora:sf=12", 1, 1, sample_rate=250e3, traits=crystal)
    (burst,) = detect(samples, "lora:sf=12", stream)
    assert burst.start == pytest.approx(truth.starts[0], abs=1)
    assert burst.span == pytest.approx(truth.annotations[0].length, rel=1e-4)


def test_endless_chirps_are_no_packet_and_use_bounded_memory():
    finder, chirps = (
        front_end(SF7, AT_1M),
        (np.tile(sent()[:1024], 64) + white(65_536) / 10).astype(np.complex64),
    )
    assert [burst for _ in range(60) for burst in finder.push(chirps)] + finder.flush() == []
    assert len(finder._buffer) < 1_000_000


def test_a_frames_mode_is_told_from_its_chirps_in_noise():
    modes = LoraOptions().modes()
    rows = [
        shifted(sent(mode.sf, mode.bandwidth, payload=b"x")[: round(8e6 * mode.seconds)][:8192], 4e3, 1e6)
        for mode in modes
    ]
    frames = Frames.of([placed(8192, (0, row), snr_db=-8) for row in rows], 1e6)
    for number, mode in enumerate(modes):
        assert commonest_mode(frames[[number]], modes) == mode
        assert [reason is None for reason in only_in_mode(frames, mode).reason] == [
            one == mode for one in modes
        ]


def test_frames_that_are_no_chirps_have_no_mode():
    frames = Frames.of(placed(40 * 8192, (0, np.zeros(1)), snr_db=0).reshape(40, -1), 1e6)
    assert commonest_mode(frames, LoraOptions().modes()) is None
    assert only_in_mode(frames, Mode(7, 125e3)).reason.tolist() == [None] * 40


def test_a_registry_keeps_to_the_mode_of_most_of_its_first_enrolment(tmp_path):
    packets = [
        (3000 + 45_000 * number, shifted(sent(sf, rate=250e3), 2e3, 250e3))
        for number, sf in enumerate([9, *[7] * 5])
    ]
    file = write_recording(tmp_path / "air", [placed(280_000, *packets, snr_db=15)], 250e3, 868.1e6)
    write_frames(tmp_path / "cut.npz", load(file).frames("lora"))
    reason = "sent in mode 9/125k, and this registry is for 7/125k"
    with Registry(tmp_path / "site.db") as registry:
        report = registry.enroll(load(file, device="gate"), signal="lora")
        assert (report.devices[0].added, report.skipped) == (5, {reason: 1})
        for path in (file, tmp_path / "cut.npz"):
            assert [verdict.reason for verdict in registry.identify(load(path))] == [reason, *[None] * 5]
        assert registry.unknown_count() == 0
        with pytest.raises(UsageError, match="have mode=7/125k"):
            registry.enroll(load(file, device="gate"), signal="lora:mode=9/125k")
