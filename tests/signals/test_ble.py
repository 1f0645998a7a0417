import numpy as np
import pytest
from made_packets import carrier_offset, detect, likeness, placed, shifted
from scapy.layers import bluetooth4LE as scapy
from scipy.ndimage import gaussian_filter1d
from scipy.signal import resample, resample_poly

from emitprint.signals.ble.link_layer import whitening
from emitprint.signals.front_end import Tuning

ADVERTISER, OTHER = "c0:11:22:33:44:5f", "0a:bb:cc:dd:ee:01"
ON_37 = Tuning(4e6, 2402e6)
LEAD = 40  # symbols of silence and carrier that `sent` puts before the preamble


def whitened(bits, channel):
    """The shift register as the Bluetooth specification draws it."""
    cells = [1, *(int(bit) for bit in f"{channel:06b}")]
    for bit in bits:
        out = cells[6]
        yield bit ^ out
        cells = [out, *cells[:3], cells[3] ^ out, *cells[4:6]]


def sent(pdu=None, channel=37, rate=4e6, index=0.5, delay=0.0, damage=None):
    """GFSK of a packet that scapy has laid out and given its CRC."""
    pdu = scapy.BTLE_ADV() / scapy.BTLE_ADV_IND(AdvA=ADVERTISER) if pdu is None else pdu
    bits = np.unpackbits(np.frombuffer(b"\xaa" + bytes(scapy.BTLE() / pdu), np.uint8), bitorder="little")
    bits[40:] = list(whitened(bits[40:], channel))
    if damage is not None:
        bits[damage] ^= 1
    signs = np.r_[np.zeros(round(80 * (LEAD + delay))), (2.0 * bits - 1).repeat(80), np.zeros(160)]
    frequency = gaussian_filter1d(signs, 80 * np.sqrt(np.log(2)) / np.pi)
    fine = np.exp(1j * np.pi * index / 80 * (np.cumsum(frequency) - frequency))
    fine[: round(80 * (LEAD + delay - 12))] = 0
    return resample_poly(fine, round(rate / 1e6), 80)


def test_whitening_matches_the_specifications_sample_data():
    assert whitening(37)[:6].tobytes().hex() == "8dd257a13da7"


@pytest.mark.parametrize(
    ("pdu", "sender"),
    [
        (scapy.BTLE_ADV() / scapy.BTLE_ADV_NONCONN_IND(AdvA=ADVERTISER) / bytes(31), ADVERTISER),
        (scapy.BTLE_ADV() / scapy.BTLE_ADV_DIRECT_IND(AdvA=ADVERTISER, InitA=OTHER), ADVERTISER),
        (scapy.BTLE_ADV() / scapy.BTLE_SCAN_RSP(AdvA=ADVERTISER), ADVERTISER),
        (scapy.BTLE_ADV() / scapy.BTLE_SCAN_REQ(ScanA=OTHER, AdvA=ADVERTISER), OTHER),
        (scapy.BTLE_ADV() / scapy.BTLE_CONNECT_REQ(InitA=OTHER, AdvA=ADVERTISER), OTHER),
        (scapy.BTLE_ADV(PDU_type=7) / bytes.fromhex("07015f44332211c0"), ADVERTISER),
        (scapy.BTLE_ADV(PDU_type=7) / bytes.fromhex("06181234567890"), None),
    ],
    ids=["longest", "direct", "response", "scan", "connect", "extended", "anonymous"],
)
def test_the_claim_is_the_senders_own_address(pdu, sender):
    (burst,) = detect(placed(4000, (500, sent(pdu))), "ble", ON_37)
    assert (burst.start, burst.span) == (500 + 4 * LEAD, 4 * 8 * (8 + len(bytes(pdu))))
    assert burst.claimed == sender


def test_a_packet_whose_crc_fails_is_kept_without_a_claim():
    (burst,) = detect(placed(4000, (500, sent(damage=70))), "ble", ON_37)
    assert (burst.claimed, burst.reason) == (None, None)
    assert burst.span == pytest.approx(4 * 128, abs=12)


def test_a_connections_packet_is_not_an_advertisement():
    assert detect(placed(4000, (500, sent(damage=[9, 12, 13, 20, 26, 27, 33, 38]))), "ble", ON_37) == []


def test_a_packet_whose_turn_on_was_not_recorded_is_unusable():
    (burst,) = detect(placed(4000, (0, sent()))[4 * LEAD - 10 :], "ble", ON_37)
    assert (burst.claimed, burst.reason) == (ADVERTISER, "cut short")


@pytest.mark.parametrize(("channel", "frequency"), [(37, 2402e6), (38, 2426e6), (39, 2480e6)])
def test_without_a_frequency_the_whitening_tells_the_channel(channel, frequency):
    (burst,) = detect(placed(4000, (500, sent(channel=channel))), "ble", Tuning(4e6))
    assert (burst.claimed, burst.frequency) == (ADVERTISER, frequency)


@pytest.mark.parametrize("index", [0.45, 0.55])
@pytest.mark.parametrize("offset", [-220e3, 0, 220e3])
def test_the_standards_extremes_are_read(index, offset):
    packet = shifted(sent(index=index, delay=0.3), offset, 4e6)
    assert [b.claimed for b in detect(placed(4000, (500, packet), snr_db=10), "ble", ON_37)] == [ADVERTISER]


def test_one_crystal_gives_one_frame_on_all_channels_whatever_the_address():
    rate, tuned, ppm = 80e6, 2441e6, 20
    packets = []
    for number, (channel, centre) in enumerate([(37, 2402e6), (38, 2426e6), (39, 2480e6)]):
        pdu = scapy.BTLE_ADV() / scapy.BTLE_ADV_IND(AdvA=(ADVERTISER, OTHER)[number % 2])
        packet = sent(pdu, channel, rate, delay=number / 7)
        packets.append((5000 + 3000 * number, shifted(packet, centre * (1 + ppm / 1e6) - tuned, rate)))
    bursts = detect(placed(60_000, *packets), "ble", Tuning(rate, tuned))
    assert [burst.frequency for burst in bursts] == [2402e6, 2426e6, 2480e6]
    clean = sent()[4 * (LEAD - 32) :][: 4 * 72]
    for burst in bursts:
        assert carrier_offset(burst.iq, clean, 4e6) == pytest.approx(2402 * ppm, abs=300)
        assert likeness(burst.iq, shifted(clean, 2402 * ppm, 4e6)) > 0.995


def test_real_openings_are_found_where_they_lie(data):
    frames = np.load(data / "ble" / "enroll.npz")["iq"]
    spaced = np.pad(frames / 128, ((0, 0), (100, 100))).ravel()
    bursts = detect(placed(4 * len(spaced), (0, resample(spaced, 4 * len(spaced)))), "ble", ON_37)
    assert len(bursts) >= 0.95 * len(frames)
    assert {burst.start % (4 * 272) for burst in bursts} <= set(range(4 * 132 - 2, 4 * 132 + 3))
