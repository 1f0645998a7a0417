import csv

import numpy as np
import pytest

from emitprint.io.opening import open_file
from emitprint.io.sources import Overrides
from emitprint.signals.cutting import cut


def bursts_in(path, rate=None):
    """(start, span, usable) of each burst."""
    (recording,) = open_file(path, Overrides(sample_rate=rate))
    return [
        (start, span, reason is None)
        for frames in cut(recording, "burst")
        for start, span, reason in zip(frames.start, frames.span, frames.reason, strict=True)
    ]


def test_every_tyre_sensor_packet_that_rtl_433_decodes_is_found(data):
    with (data / "tesla" / "decoded.csv").open() as table:
        decoded = list(csv.DictReader(table))
    found = {name: bursts_in(data / "tesla" / name) for name in {row["file"] for row in decoded}}
    assert len(decoded) == 122
    for row in decoded:
        offset = int(row["sample_offset"])
        assert any(abs(start - offset) <= 8 and usable for start, _, usable in found[row["file"]]), row


def test_each_thermometer_transmission_is_one_burst(data):
    paths = sorted((data / "oregon").rglob("*.cu8"))
    assert len(paths) == 48
    for path in paths:
        ((_, span, usable),) = bursts_in(path)
        assert usable
        assert 0.48 < span / 250e3 < 0.58


def test_each_key_press_is_one_burst(data):
    paths = sorted((data / "remote").rglob("*.cu8"))
    assert len(paths) == 18
    for path in paths:
        *others, (_, span, usable) = bursts_in(path)
        assert usable
        assert span > 100_000
        assert len(others) == path.name.startswith("g031")  # there another transmitter sends first


@pytest.mark.parametrize("rate", [250e3, 1e6])
@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("cc1101.complex", [(1300, 12650)]),
        ("homematic.complex32s", [(17700, 37850), (70400, 99400)]),
        ("esaver.complex16s", [(92400, 126000), (131050, 164650), (169750, 203350)]),
    ],
)
def test_other_makes_with_quantised_or_silent_backgrounds(data, name, edges, rate):
    found = [
        (start, start + span) for start, span, usable in bursts_in(data / "formats" / name, rate) if usable
    ]
    np.testing.assert_allclose(found, edges, atol=100)
