"""Files divided among workers give what they give whole."""

from dataclasses import replace

import numpy as np
import pytest

import emitprint
from emitprint.inputs import Reading
from emitprint.signals.cutting import working_tuning
from emitprint.simulate import Site
from emitprint.workers import Workers

parquet = pytest.importorskip("pyarrow.parquet")

from emitprint.scan import pieces  # noqa: E402
from emitprint.scan.scanning import scan  # noqa: E402

# The site, the seconds between packets and the packets of each of three devices.
SCENES = {
    "fsk": (Site("fsk", spread=3), 0.35, 25),
    "ook": (Site("ook"), 0.4, 20),
    "wifi": (Site("wifi", sample_rate=20e6), 0.002, 60),
    "ble": (Site("ble"), 0.004, 30),
    "adsb": (Site("adsb", sample_rate=2e6), 0.004, 50),
}


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "LEAST_LEADS", 1)


def compare(folder, site, path):
    """Scan in the shortest pieces there can be, check against identify, and return how many stood."""
    with emitprint.Registry(folder / "site.db") as registry, Workers(1) as workers:
        registry.enroll(site.frames(2, 15))
        summary = scan(registry, path, folder / "out", workers, piece_samples=1)
        whole = registry.identify(emitprint.load(path), remember=False)
    rows = parquet.read_table(summary.path).to_pylist()
    assert len(rows) == len(whole) > 20
    for row, verdict in zip(rows, whole, strict=True):
        assert row.pop("score") == pytest.approx(verdict.score, rel=1e-3, abs=1e-3)
        assert row == {name: getattr(verdict, name) for name in row}
    return summary.pieces


def recorded(folder, signal):
    site, gap, packets = SCENES[signal]
    return site, site.recording(3, packets, take=1, gap=gap).write(folder / "long")


@pytest.mark.parametrize("signal", SCENES)
def test_pieces_equal_the_whole(signal, tmp_path, monkeypatch):
    # A minute of memory would need a file of half a gigabyte.
    monkeypatch.setattr("emitprint.signals.adsb.addresses.MEMORY_SECONDS", 0.12)
    monkeypatch.setitem(pieces._REACH_SECONDS, "adsb", (0.12, 0))
    assert compare(tmp_path, *recorded(tmp_path, signal)) >= 3


def test_pieces_that_disagree_are_joined(tmp_path, monkeypatch):
    def off_the_grid(*arguments):
        first, second, *others = pieces.divide(*arguments)
        divided.append(2 + len(others))
        return [first, replace(second, lead=second.lead - 1001), *others]

    divided = []
    monkeypatch.setattr("emitprint.scan.scanning.divide", off_the_grid)
    assert compare(tmp_path, *recorded(tmp_path, "fsk")) < divided[0]


def test_damage_is_reported_once_for_the_whole_file(tmp_path, caplog):
    site = Site("ble", bits=0)
    path = site.recording(3, 30, gap=0.004).write(tmp_path / "long")
    samples = np.memmap(path.with_suffix(".sigmf-data"), np.complex64)
    samples[len(samples) // 2 :][:100] = np.nan
    samples.flush()
    assert compare(tmp_path, site, path) == 1
    scanned, identified = (record.message for record in caplog.records if "NaN" in record.message)
    assert scanned == identified


def test_lora_is_not_divided(tmp_path):
    (source,) = emitprint.load(Site("lora").recording(1, 3).write(tmp_path / "chirps")).sources
    assert pieces.divide(source, Reading("lora", working_tuning(source, "lora")), 1) == []
