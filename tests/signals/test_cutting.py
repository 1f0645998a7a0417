import tarfile

import numpy as np
import pytest
from made_bursts import RATE, add, fsk, noise

from emitprint import load
from emitprint.io.frames_file import write_frames
from emitprint.io.sigmf_writer import write_recording
from emitprint.openset.physical.states import occasions_of
from emitprint.signals.dsp import occupied_band

ONE_BURST = add(noise(0.2), RATE, (0.1, fsk(0.01)))


def test_the_recordings_of_an_archive_stay_apart(tmp_path):
    for name in ("door", "gate"):
        write_recording(tmp_path / "site" / name, [ONE_BURST], RATE, None)
    archive = tmp_path / "all.sigmf"
    with tarfile.open(archive, "w") as tar:
        tar.add(tmp_path / "site", "site")
    frames = load(archive).frames()
    assert (frames.source.tolist(), frames.part.tolist()) == ([str(archive)] * 2, ["site/door", "site/gate"])
    assert occasions_of(frames).tolist() == [0, 1]


def test_a_file_name_that_is_not_utf8_becomes_text(tmp_path):
    recording, frames_file = tmp_path / "caf\udce9_250k.cf32", tmp_path / "caf\udce9.npz"
    try:
        ONE_BURST.astype(np.complex64).tofile(recording)
    except (OSError, UnicodeError):
        pytest.skip("this file system allows only valid names")
    write_frames(frames_file, load(recording).frames())
    for path in (recording, frames_file):
        assert load(path).frames().source.tolist() == [str(path).replace("\udce9", r"\udce9")]


@pytest.mark.parametrize(
    ("signal", "tuning", "rate"),
    [("burst", 433.92e6, 1.024e6), ("burst:wide", 433.92e6, 8e6), ("burst", None, 8e6)],
)
def test_a_fast_recording_is_narrowed_so_that_frames_stay_long(tmp_path, signal, tuning, rate):
    path = tmp_path / "fast.cf32"
    add(noise(0.16, 8e6), 8e6, (0.01, fsk(0.14, 8e6, 30, 2e6))).tofile(path)
    frames = load(path, rate=8e6, freq=tuning).frames(signal)
    assert (frames.sample_rate, frames.length.tolist(), frames.reason[0]) == (rate, [131072], None)
    if tuning:
        band = occupied_band(frames.iq[0], rate)
        assert frames.frequency[0] + sum(band) / 2 == pytest.approx(tuning + 2e6, abs=30e3)
