import struct
from datetime import datetime

import numpy as np
import pytest
import soundfile
from made_files import samples_of

from emitprint import load
from emitprint.errors import InputError


def chunk(name, payload, size=None):
    return (
        name + struct.pack("<I", len(payload) if size is None else size) + payload + bytes(len(payload) % 2)
    )


def wav(*chunks):
    """A float32 IQ WAV at 48 kS/s whose RIFF size was never patched."""
    fmt = chunk(b"fmt ", struct.pack("<HHIIHH", 3, 2, 48000, 384000, 8, 32))
    return b"RIFF\0\0\0\0WAVE" + fmt + b"".join(chunks)


def stereo(samples):
    return samples.view(np.float32).reshape(len(samples), -1)


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_samples_equal_soundfiles(container, subtype, tmp_path, opened):
    path = tmp_path / "x.WAV"
    values = np.random.default_rng(0).uniform(-1, 1, (1001, 2))
    soundfile.write(path, values, 96000, subtype, format=container)
    recording = opened(path)
    assert recording.sample_rate == 96000
    expected = soundfile.read(path, dtype="float32")[0]
    np.testing.assert_array_equal(stereo(samples_of(recording, size=300)), expected)


def test_a_real_float_wav_equals_soundfiles(data, opened):
    path = next((data / "formats").glob("*STEREO.wav"))
    np.testing.assert_array_equal(stereo(samples_of(opened(path))), soundfile.read(path, dtype="float32")[0])


def test_a_dual_tuner_file_has_two_channels(tmp_path, opened, noise):
    both = noise(50, 2)
    soundfile.write(tmp_path / "x.wav", stereo(both), 96000, "PCM_16")
    channels = load(tmp_path / "x.wav").sources
    assert [channel.part for channel in channels] == ["channel1", "channel2"]
    np.testing.assert_array_equal([samples_of(channel) for channel in channels], both.T)
    np.testing.assert_array_equal(samples_of(opened(tmp_path / "x.wav", format="channel2")), both[:, 1])
    with pytest.raises(InputError, match="no channel 3"):
        opened(tmp_path / "x.wav", format="channel3")


@pytest.mark.parametrize(
    "layout",
    [
        lambda iq: [
            chunk(b"JUNK", b"odd"),
            chunk(b"data", iq),
            chunk(b"LIST", bytes(30)),
            chunk(b"id3 ", b"x"),
        ],
        lambda iq: [
            chunk(b"kiwi", bytes(10)) + chunk(b"data", iq[at : at + 160]) for at in range(0, 800, 160)
        ],
        lambda iq: [chunk(b"data", iq, size=0)],
        lambda iq: [chunk(b"data", iq, size=400)],
        lambda iq: [chunk(b"data", iq, size=0xFFFFFFFF)],
        lambda iq: [chunk(b"data", iq + b"\1\2", size=8000)],
        lambda iq: [chunk(b"data", iq), chunk(b"kiwi", bytes(10))[:17]],
    ],
    ids=["trailers", "kiwi", "zero length", "stale length", "streamed", "cut short", "cut between chunks"],
)
def test_the_true_length_is_found(layout, tmp_path, opened, noise):
    (tmp_path / "x.wav").write_bytes(wav(*layout(noise(100).tobytes())))
    recording = opened(tmp_path / "x.wav")
    np.testing.assert_array_equal(samples_of(recording, size=33), noise(100))
    assert {block.segment for block in recording.blocks(33)} == {0}


@pytest.mark.parametrize("trailer", [b"", chunk(b"LIST", bytes(64))])
def test_a_length_that_wrapped_at_4_gib(trailer, tmp_path, opened, noise):
    with (tmp_path / "x.wav").open("wb") as file:
        file.write(wav(chunk(b"data", b"", size=800)))
        file.seek(2**32, 1)  # a hole, which takes no space
        file.write(noise(100).tobytes() + trailer)
    recording = opened(tmp_path / "x.wav")
    assert recording.samples == 2**29 + 100
    np.testing.assert_array_equal(samples_of(recording, start=2**29), noise(100))
    (tmp_path / "x.wav").unlink()


def test_auxi_outranks_the_name_unless_the_frequency_cannot_fit(tmp_path, opened, noise):
    auxi = struct.pack("<8H16x5I", 2024, 1, 3, 31, 13, 5, 9, 250, 433_920_000, 0, 0, 0, 0)
    for name, frequency in (("x_868MHz.wav", 433.92e6), ("x_5800MHz.wav", 5.8e9)):
        (tmp_path / name).write_bytes(wav(chunk(b"auxi", auxi), chunk(b"data", noise(9).tobytes())))
        (block,) = opened(tmp_path / name).blocks()
        assert block.frequency == frequency
        assert block.timestamp == datetime(2024, 1, 31, 13, 5, 9, 250_000).timestamp()


def test_sdr_consoles_xml(tmp_path, opened, noise):
    xml = '<?xml version="1.0"?><SDR-XML-Root><Definition RadioCenterFreq="7100000"/></SDR-XML-Root>'
    (tmp_path / "x.wav").write_bytes(wav(chunk(b"auxi", xml.encode("utf-16-le")), chunk(b"data", bytes(8))))
    assert opened(tmp_path / "x.wav").frequency == 7.1e6


@pytest.mark.parametrize(
    ("name", "channels", "subtype", "cause"),
    [
        ("x.wav", 1, "PCM_16", "mono audio"),
        ("x.wav", 2, "ULAW", "compressed audio"),
        ("x.wav", 6, "PCM_16", "6 channels"),
        ("audio_100000000Hz_13-05-09_31-01-2024.wav", 2, "PCM_16", "audio"),
        ("SDRSharp_20190521_170204Z_137500000Hz_AF.wav", 2, "PCM_16", "audio"),
    ],
)
def test_sound_is_refused(name, channels, subtype, cause, tmp_path, opened):
    soundfile.write(tmp_path / name, np.zeros((100, channels)), 8000, subtype)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(wav()[:25], "cut short"), (wav(chunk(b"data", b"")), "no samples"), (b"<html></html>", "web page")],
)
def test_broken_files(content, cause, tmp_path, opened):
    (tmp_path / "x.wav").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path / "x.wav")
