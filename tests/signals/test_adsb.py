import csv

import numpy as np
import pytest
from adsb_generator import ADSBGenerator
from made_packets import carrier_offset, detect, likeness, placed, shifted
from pyModeS import util as pymodes
from scipy.signal import resample_poly

from emitprint.signals.adsb import addresses
from emitprint.signals.adsb.addresses import Aircraft
from emitprint.signals.front_end import Tuning

AT_2M = Tuning(2e6, 1090e6)


def message(body, overlay=0):
    """Hexadecimal `body` with pyModeS's parity, XORed with an address or an interrogator's code."""
    return bytes.fromhex(f"{body}{pymodes.crc(body + '000000') ^ overlay:06X}")


def reply(data, rate=2e6, delay=0.0):
    """The pulses as a receiver at `rate` sees them, `delay` samples late."""
    bits = np.unpackbits(np.frombuffer(data, np.uint8))
    chips = np.r_[[1, 0, 1, 0, 0, 0, 0, 1, 0, 1], np.zeros(6), np.c_[bits, 1 - bits].ravel(), 0, 0]
    fine = np.r_[np.zeros(round((delay + 8) * 80e6 / rate)), chips.repeat(40)]
    return resample_poly(fine, 1, round(80e6 / rate)).astype(complex)


def flipped(data, bit):
    return (int.from_bytes(data) ^ 1 << 8 * len(data) - 1 - bit).to_bytes(len(data))


@pytest.mark.parametrize(("rate", "offset"), [(2e6, 0), (2.4e6, 0), (8e6, 2e6)])
def test_real_replies_match_an_independent_decode(data, rate, offset):
    raw = np.fromfile(data / "adsb" / "modes1_1090M_2000k.cu8", np.uint8)
    samples = shifted(resample_poly(((raw - 127.5) / 128).view(complex), round(rate / 1e5), 20), offset, rate)
    with (data / "adsb" / "replies.csv").open() as table:
        rows = list(csv.DictReader(table))
    bursts = detect(samples, "adsb", Tuning(rate, 1090e6 - offset))
    starts = np.array([burst.start for burst in bursts]) * 2e6 / rate
    errors = [np.abs(starts - int(row["sample_offset"])) for row in rows]
    found = [
        (bursts[error.argmin()], row) for error, row in zip(errors, rows, strict=True) if error.min() <= 2
    ]
    assert len(found) >= (0.98 if rate == 2e6 else 0.85) * len(rows)
    assert {burst.claimed for burst in bursts} <= {"4D2023", None}
    claiming = [(burst, row) for burst, row in found if burst.claimed]
    assert len(claiming) >= 0.95 * len(found)
    assert all(burst.span == round(int(row["length_samples"]) * rate / 2e6) for burst, row in claiming)


def test_many_aircraft_from_an_independent_generator():
    generator = ADSBGenerator(seed=1)
    sent = [next(generator) for _ in range(200)]
    rng = np.random.default_rng(0)
    packets = [
        (
            100 + 300 * number,
            shifted(pulses / abs(pulses[0]), rng.uniform(-3e5, 3e5), 2e6) * 10 ** rng.uniform(0, 1.5),
        )
        for number, pulses in enumerate(one.transmitted_signal for one in sent)
    ]
    bursts = detect(placed(61_000, *packets), "adsb", AT_2M)
    assert [burst.start for burst in bursts] == pytest.approx([start for start, _ in packets], abs=1)
    assert [burst.claimed for burst in bursts] == [pymodes.icao(f"{one.message:028X}") for one in sent]


def test_an_address_in_the_parity_counts_only_once_it_has_been_confirmed():
    sent = [
        (message("20001838", 0xABCDEF), None),
        (message("5DABCDEF", 0x16), None),  # an interrogator's code leaves only 17 bits of parity
        (message("5DABCDEF"), "ABCDEF"),
        (message("20001838", 0xABCDEF), "ABCDEF"),
        (message("5DABCDEF", 0x16), "ABCDEF"),
        (message("A0001838CA380031440000", 0xABCDEF), "ABCDEF"),
        (message("20001838", 0x123456), None),
        (message("8D12345658C382D690C8AC", 0x000300), None),
        (message("96ABCDEF58C382D690C8AC"), None),  # rebroadcast by a ground station
    ]
    stream = placed(
        4000, *[(100 + 400 * number, reply(data, delay=0.5)) for number, (data, _) in enumerate(sent)]
    )
    assert [burst.claimed for burst in detect(stream, "adsb", AT_2M)] == [address for _, address in sent]


def test_a_doubtful_bit_repairs_a_squitter_but_never_picks_between_neighbours():
    aircraft = Aircraft()
    squitter = message("8D4840D658C382D690C8AC")
    assert aircraft.address(flipped(squitter, 60), [60], 0) is None
    assert aircraft.address(squitter, [], 0) == 0x4840D6
    assert aircraft.address(flipped(squitter, 60), [20, 60], 0) == 0x4840D6
    assert aircraft.address(message("5D4840D7"), [], 0) == 0x4840D7
    misread = flipped(message("20001838", 0x4840D6), 55)
    assert aircraft.address(misread, [20, 55], 0) is None


def test_addresses_are_forgotten_with_time_and_in_a_crowd():
    aircraft, altitude = Aircraft(), message("20001838", 0x100000)
    aircraft.address(message("5D100000"), [], 0)
    assert aircraft.address(altitude, [], 59) == 0x100000
    assert aircraft.address(altitude, [], 61) is None
    for other in range(addresses.MOST_AIRCRAFT):
        aircraft.address(message(f"5D{other + 1:06X}"), [], 0)
    assert aircraft.address(altitude, [], 1) is None


def test_replies_are_read_wherever_the_samples_fall_behind_a_sharp_filter():
    rng = np.random.default_rng(0)
    sent = [message("8D" + rng.bytes(10).hex()) for _ in range(100)]
    packets = [shifted(reply(data, delay=number / 100), 70e3, 2e6) for number, data in enumerate(sent)]
    bursts = detect(placed(41_000, *zip(range(300, 40_000, 400), packets, strict=True)), "adsb", AT_2M)
    assert len(bursts) == 100
    assert all(
        burst.claimed in (None, data[1:4].hex().upper()) for burst, data in zip(bursts, sent, strict=True)
    )
    assert sum(burst.claimed is not None for burst in bursts) >= 88


def test_a_frame_is_the_aligned_preamble_with_its_carrier_offset_whatever_the_address():
    clean = reply(bytes(7), 8e6)[:72]
    for body, delay in [("5D000001", 0), ("5DFFFFFE", 0.3), ("8D4840D658C382D690C8AC", 0.6)]:
        packet = shifted(reply(message(body), 8e6, delay), 1e6 + 123e3, 8e6)
        (burst,) = detect(placed(4000, (1000, packet), snr_db=25), "adsb", Tuning(8e6, 1089e6))
        assert carrier_offset(burst.iq, clean, 8e6) == pytest.approx(123e3, abs=1000)
        assert likeness(burst.iq[:70], shifted(clean[:70], 123e3, 8e6)) > 0.98


def test_a_transponder_that_loses_phase_between_pulses_is_still_read():
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(200)).repeat(8)
    packet = reply(message("8D4840D658C382D690C8AC"), 8e6)
    stream = placed(4000, (1000, packet * phases[: len(packet)]))
    assert [burst.claimed for burst in detect(stream, "adsb", Tuning(8e6))] == ["4840D6"]
