import csv
import os
import pickle
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest
from made_files import samples_of

from emitprint.errors import InputError, UsageError
from emitprint.io.datatypes import parse_datatype
from emitprint.io.names import read_name
from emitprint.io.sources import BLOCK_SAMPLES


def test_every_listed_file_is_read_with_the_listed_values(data, opened):
    with (data / "formats" / "files.csv").open(encoding="utf-8") as listing:
        rows = list(csv.DictReader(listing))
    assert len(rows) >= 10
    for row in rows:
        path, overrides = data / "formats" / row["file"], {}
        if "metadata only" in row["note"]:
            with pytest.raises(InputError, match="no data"):
                opened(path)
            continue
        if not row["sample_rate"]:
            with pytest.raises(InputError, match="--rate"):
                opened(path)
            overrides = {"sample_rate": 1e6}
        recording = opened(path, **overrides)
        assert recording.format == row["datatype"]
        assert recording.sample_rate == float(row["sample_rate"] or 1e6)
        assert recording.frequency == (float(row["centre_frequency"] or 0) or None)
        assert recording.samples == int(row["samples"]) == len(samples_of(recording))


def test_rtl_433s_own_conversion_to_cs8_gives_the_same_samples(data, opened):
    original = samples_of(opened(next((data / "tesla").rglob("g003_*"))))
    converted = samples_of(opened(data / "formats" / "g003_433.92M_250k.cs8"))
    np.testing.assert_array_equal(converted[: len(original)], original)
    np.testing.assert_array_equal(samples_of(opened(data / "formats" / "tpms.sigmf")), original)


@pytest.mark.parametrize(
    ("names", "stored"),
    [
        ("cu8 data complex16u uc8", "c000"),
        ("cs8 ci8 complex16s sc8 C8", "4080"),
        ("cs16 ci16_le complex32s sc16 C16", "0040 0080"),
        ("ci16_be", "4000 8000"),
        ("complex32u cu16_le", "00c0 0000"),
        ("ci32_le", "00000040 00000080"),
        ("cu32_be", "c0000000 00000000"),
        ("cf32 cfile complex fc32 cf32_le", "0000003f 000080bf"),
        ("cf32_be", "3f000000 bf800000"),
        ("cf64_le", "000000000000e03f 000000000000f0bf"),
    ],
)
def test_each_datatype_holds_a_half_minus_j(names, stored, tmp_path, opened):
    for name in names.split():
        path = tmp_path / f"x_250k.{name}"
        path.write_bytes(bytes.fromhex(stored) * 3 + b"\x01")  # the trailing part of a sample is dropped
        assert samples_of(opened(path)).tolist() == [0.5 - 1j] * 3
        assert parse_datatype(name).encode(np.array([0.5 - 1j])) == bytes.fromhex(stored)


def test_integer_types_clip_when_written():
    assert parse_datatype("cu8").encode(np.array([3 - 3j])) == b"\xff\x00"
    assert parse_datatype("ci32_le").encode(np.array([1 + 0j])).hex() == "ffffff7f00000000"


def utc(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


def local(*moment):
    return datetime(*moment).timestamp()


@pytest.mark.parametrize(
    ("name", "frequency", "rate", "timestamp"),
    [
        ("g001_433.92M_250k.cu8", 433.92e6, 250e3, None),
        ("G001_433.92m_250K.CU8", 433.92e6, 250e3, None),
        ("g1461444082_433.92M_250k.cu8", 433.92e6, 250e3, 1461444082),
        ("a_868M_1024k_915M_2.4Msps.cu8", 915e6, 2.4e6, None),
        ("a 2.4GHz 433,92MHz 48000sps.cs8", 433.92e6, 48e3, None),
        ("dot11n-58p5mbps_20M.cs16", 20e6, None, None),
        ("d074e85k_v1.5k.cu8", None, None, None),
        ("gqrx_20220321_213549_434000000_1200000_fc.raw", 434e6, 1.2e6, utc(2022, 3, 21, 21, 35, 49)),
        ("baseband_100000000Hz_13-05-09_31-01-2024.wav", 100e6, None, local(2024, 1, 31, 13, 5, 9)),
        ("HackRF-20240131_120000-433_92MHz-2MSps-2MHz.complex16s", 433.92e6, 2e6, local(2024, 1, 31, 12)),
        ("RTL-SDR-20240131512-2_405GHz-250KSps.complex16u", 2.405e9, 250e3, local(2024, 1, 31, 0, 5, 12)),
        ("SDRSharp_20190521_170204Z_137500000Hz_IQ.wav", 137.5e6, None, utc(2019, 5, 21, 17, 2, 4)),
        ("HDSDR_20190521_170204Z_7100kHz_RF.wav", 7.1e6, None, utc(2019, 5, 21, 17, 2, 4)),
        ("HDSDR_20191399_170204Z_7100kHz_RF.wav", 7.1e6, None, None),
        ("20171127T104156Z_77500_F1JEK_iq.wav", 77500, None, utc(2017, 11, 27, 10, 41, 56)),
        ("Id_175_434037000_250000_02_03_2021 12 2 52 STEREO.wav", 434037000, 250e3, None),
    ],
)
def test_names(name, frequency, rate, timestamp):
    facts = read_name(name)
    assert (facts.frequency, facts.sample_rate, facts.timestamp) == (frequency, rate, timestamp)


def test_gqrx_blocks_carry_the_time_in_the_name(tmp_path, opened, noise):
    path = tmp_path / "gqrx_20220321_213549_434000000_1000_fc.raw"
    noise(2500).tofile(path)
    blocks = list(opened(path).blocks(1000))
    assert [block.timestamp - utc(2022, 3, 21, 21, 35, 49) for block in blocks] == [0, 1, 2]
    assert [(block.start, len(block.samples)) for block in blocks] == [(0, 1000), (1000, 1000), (2000, 500)]


@pytest.mark.parametrize(
    "text",
    [
        "center_frequency=433920000\r\nsample_rate=500000\r\nlatitude=1.5\r\n",
        "\ufeffSample_Rate = 500000\r\rCENTER_FREQUENCY=433920000",
    ],
)
def test_options_outrank_a_sidecar_which_outranks_the_name(text, tmp_path, opened, noise):
    path = tmp_path / "BBD_1_868M_250k.C16"
    noise(10).tofile(path)
    path.with_suffix(".TXT").write_bytes(text.encode())
    recording = opened(path)
    assert (recording.format, recording.sample_rate, recording.frequency) == ("ci16_le", 500e3, 433.92e6)
    recording = opened(path, sample_rate=1e6, frequency=1e9, format="CS8")
    assert (recording.format, recording.sample_rate, recording.frequency) == ("ci8", 1e6, 1e9)


def test_an_ambiguous_sidecar_value_is_named(tmp_path, opened, noise):
    noise(10).tofile(tmp_path / "X.C8")
    (tmp_path / "X.TXT").write_text("sample_rate=500.000\n")
    with pytest.raises(InputError, match=r"sample_rate in X\.TXT is '500\.000'"):
        opened(tmp_path / "X.C8")
    assert opened(tmp_path / "X.C8", sample_rate=5e5).sample_rate == 5e5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x80", "no samples"),
        (b"\n\n<!DOCTYPE html>\n<html>caf\xe9", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"404: Not Found", "text"),
        ("0.5,0.25\n0.1,0.3\n".encode("utf-16"), "text"),
        ("録音 の メモ\n".encode(), "text"),
        (b"PK\x03\x04" + bytes(100), "zip"),
    ],
)
def test_what_is_not_samples_is_named(content, cause, tmp_path, opened):
    path = tmp_path / "g001_433.92M_250k.cu8"
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        opened(path)
    assert caught.value.source == str(path)


@pytest.mark.parametrize("start", [b"", b"\xff\xfe", b"<", b"{ "])
@pytest.mark.parametrize(("level", "spread"), [(0, 0), (0, 1), (32, 0), (124, 1), (127.4, 0.3), (127.4, 60)])
def test_quiet_or_odd_samples_are_not_taken_for_text(start, level, spread, tmp_path, opened):
    counts = np.random.default_rng(0).normal(level, spread, 4000).round().astype(int) % 256
    path = tmp_path / "x_250k.cu8"
    path.write_bytes(start + counts.astype(np.uint8).tobytes())
    assert opened(path).samples >= 2000


def test_missing_facts_are_asked_for(tmp_path, opened, noise):
    noise(10).tofile(tmp_path / "x.bin")
    with pytest.raises(InputError, match="--format"):
        opened(tmp_path / "x.bin", sample_rate=1e6)
    with pytest.raises(InputError, match=r"--rate.*250k"):
        opened(tmp_path / "x.bin", format="cu8")
    with pytest.raises(UsageError, match="not a sample format"):
        opened(tmp_path / "x.bin", format="mp3")
    with pytest.raises(InputError, match="no such file"):
        opened(tmp_path / "y.cu8")


def test_a_file_that_shrinks_or_goes_after_opening_is_an_input_error(tmp_path, opened, noise):
    path = tmp_path / "x_250k.cf32"
    noise(100).tofile(path)
    recording = opened(path)
    os.truncate(path, 400)
    with pytest.raises(InputError, match="cut short"):
        samples_of(recording)
    path.unlink()
    with pytest.raises(InputError, match="no such file"):
        samples_of(recording)


def test_a_recording_can_be_sent_to_another_process(tmp_path, opened, noise):
    noise(100).tofile(tmp_path / "x_250k.cf32")
    copy = pickle.loads(pickle.dumps(opened(tmp_path / "x_250k.cf32")))
    np.testing.assert_array_equal(samples_of(copy, size=7, start=13, stop=90), noise(100)[13:90])


def test_memory_does_not_grow_with_the_file(tmp_path, opened):
    path = tmp_path / "x_250k.cu8"
    with path.open("wb") as file:
        file.truncate(64 << 20)
    tracemalloc.start()
    count = sum(len(block.samples) for block in opened(path).blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 32 << 20
    assert peak < 4 * BLOCK_SAMPLES * np.dtype(np.complex64).itemsize
