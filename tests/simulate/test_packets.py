"""The packets follow their standards: other programs, and front ends proven on real recordings, read them."""

import numpy as np
import pytest
from lora_phy import LoRaReceiver
from made_files import samples_of
from pyModeS import decode

from emitprint import Identifier, Inputs
from emitprint.simulate import Site
from emitprint.simulate.hardware import PERFECT_TRANSMITTER


def clean(signal, **settings):
    perfect = {"multipath": False, "perfect_receivers": True, "traits": PERFECT_TRANSMITTER}
    return Site(signal, snr_db=60, **perfect, **settings)


def packets(recording):
    for note in recording.annotations:
        yield samples_of(recording, start=note.start, stop=note.start + note.length)


def cut(recording, signal=None):
    return Inputs([recording], device_from="annotation").frames(signal or recording.signal)


@pytest.mark.parametrize(
    ("signal", "settings"),
    [
        *((f"wifi:mbps={mbps},length=100", {"snr_db": 35}) for mbps in (6, 9, 12, 18, 24, 36, 48, 54)),
        ("wifi", {"sample_rate": 40e6, "offset": -7e6}),
        ("adsb", {"sample_rate": 2.4e6}),
        ("ble:channel=38", {"sample_rate": 10e6, "offset": 2.5e6}),
    ],
)
def test_the_front_end_finds_each_packet_and_its_checksum_holds(signal, settings):
    recording = Site(signal, **settings).recording(3, 2, randomising=[2])
    frames = cut(recording)
    assert tuple(frames.claimed) == recording.claimed
    assert frames.start == pytest.approx([note.start for note in recording.annotations], abs=3)
    assert frames.span == pytest.approx([note.length for note in recording.annotations], abs=3)


def test_pymodes_reads_the_squitters():
    recording = Site("adsb").recording(2, 4)
    halves = (np.abs(packet[64:]).reshape(-1, 2, 4)[..., 1:].sum(axis=2) for packet in packets(recording))
    messages = [decode(np.packbits(half[:, 0] > half[:, 1]).tobytes().hex()) for half in halves]
    assert tuple(message["icao"] for message in messages) == recording.claimed
    assert sorted(message["df"] for message in messages) == [11] * 2 + [17] * 6
    assert all(message["crc_valid"] for message in messages if message["df"] == 17)


@pytest.mark.parametrize(("sf", "bandwidth"), [(7, 125e3), (9, 500e3), (11, 125e3)])
def test_lora_phy_decodes_the_uplinks(sf, bandwidth):
    recording = clean(f"lora:sf={sf},bandwidth={bandwidth}", sample_rate=8 * bandwidth).recording(1, 1)
    chips = next(packets(recording))[::8]
    ramp = np.arange(2**sf)
    symbols = chips[int(12.25 * 2**sf) :].reshape(-1, 2**sf) * np.exp(-1j * np.pi * ramp * (ramp / 2**sf - 1))
    receiver = LoRaReceiver(868.1e6, sf, bandwidth, 2 * bandwidth)
    data, crc = receiver.decode(np.abs(np.fft.fft(symbols)).argmax(axis=1).astype(np.uint16))
    assert list(data[-2:]) == list(crc)
    assert (data[0], data[4:0:-1].tobytes().hex().upper()) == (0x40, recording.claimed[0])


def test_a_sensor_sends_its_id_and_temperature():
    recording = clean("ook:code=pwm").recording(1, 1, temperature=-5)
    envelope = np.abs(next(packets(recording)))
    message = np.packbits(envelope[125::250][:64] < envelope.max() / 2).tobytes()
    assert message[1:4].hex() == recording.claimed[0]
    assert int.from_bytes(message[4:6]) / 10 - 50 == pytest.approx(-5, abs=3)
    assert message[7] == sum(message[1:7]) % 256


def test_wifi_units_meet_the_standards_error_limit_but_are_not_perfect():
    """The limit is -25 dB at 54 Mbit/s. The common phase and the filters' response do not count."""

    def spectra(site):
        return np.array([np.fft.fft(packet[400:].reshape(-1, 80)[:, 12:76]) for packet in packets(site)])

    traffic = {"devices": 10, "packets": 1}
    steady = {name: PERFECT_TRANSMITTER[name] for name in ("carrier_ppm", "carrier_ppm_per_c")}
    real = Site("wifi:length=600", snr_db=60, multipath=False, perfect_receivers=True, traits=steady)
    used = np.r_[-26:0, 1:27]
    sent, heard = (spectra(site.recording(**traffic))[..., used] for site in (clean(real.signal), real))
    response = np.mean(heard / sent, axis=1, keepdims=True)
    errors = 10 * np.log10(np.mean(np.abs(heard / response / sent - 1) ** 2, axis=(1, 2)))
    assert -34 < np.median(errors) < -26
    assert errors.max() < -25


@pytest.mark.parametrize("signal", ["ook", "wifi", "wifi:equalised", "lora", "adsb", "ble"])
def test_frames_files_and_recordings_identify_each_other(signal):
    site = Site(signal.partition(":")[0], seed=1)
    made = site.frames(4, 15, equalised="equalised" in signal)
    found = cut(site.recording(4, 15, take=1), None if signal == "ook" else signal)
    assert (made.sample_rate, made.frequency[0]) == (found.sample_rate, found.frequency[0])
    assert made.width == pytest.approx(found.width, rel=0.001)
    for enrolled, tested in ((made, found), (found, made)):
        assert np.mean(Identifier().fit(enrolled).predict(tested) == tested.device) >= 0.85
