import sqlite3
import zipfile

import h5py
import numpy as np
import pytest
import soundfile

from emitprint.errors import InputError
from emitprint.io.folders import Found, find_files
from emitprint.io.sigmf_writer import write_annotations, write_recording
from emitprint.io.sources import Overrides

SAMPLES = bytes(range(256))


def make(folder, *names, content=SAMPLES):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def listed(folder, **overrides):
    return [found.path.relative_to(folder).as_posix() for found in find_files(folder, Overrides(**overrides))]


def test_devices_are_the_folders_directly_below(tmp_path, monkeypatch):
    make(tmp_path, "site/b/monday/1.cu8", "site/a/2.CS16", "site/3.cu8")
    monkeypatch.chdir(tmp_path / "site")
    assert [(found.path.name, found.device) for found in find_files(".")] == [
        ("3.cu8", "site"),
        ("2.CS16", "a"),
        ("1.cu8", "b"),
    ]
    assert find_files(tmp_path / "site/3.cu8") == [Found(tmp_path / "site/3.cu8", None)]


def test_everything_but_iq_is_passed_over(tmp_path, noise):
    make(
        tmp_path, "X.C16", "._X.C16", ".git/a.cu8", "__MACOSX/b.cu8", "photo.jpg", "firmware.bin", "model.pkl"
    )
    make(tmp_path, "X.TXT", "notes_433.92M_250k.md", "log.data", "log.dat", content=b"some notes\n")
    soundfile.write(tmp_path / "memo.wav", np.zeros(10), 8000)
    soundfile.write(tmp_path / "x_AF.wav", np.zeros((10, 2)), 8000)
    soundfile.write(tmp_path / "x_IQ.wav", np.zeros((10, 2)), 8000)
    np.savez(tmp_path / "results.npz", scores=[1])
    np.savez(tmp_path / "frames.npz", iq=noise(1, 1), sample_rate=1)
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file["layer"] = [1]
    sqlite3.connect(tmp_path / "site.db").execute("create table t (x)").connection.close()
    assert listed(tmp_path) == ["X.C16", "frames.npz", "x_IQ.wav"]
    assert listed(tmp_path, format="cu8") == ["X.C16", "firmware.bin", "frames.npz", "x_IQ.wav"]


def test_what_promises_iq_is_listed_even_if_broken(tmp_path):
    broken = ["a.cu8", "b.npz", "c.wav", "d.sigmf-meta", "e.sigmf-data", "f_250k.bin", "g.sigmf.gz"]
    make(tmp_path, *broken, content=b"<html> oops")
    make(tmp_path, "h.iq", "i_433.92M.raw")
    (tmp_path / "j.cu8").symlink_to("nowhere")
    assert listed(tmp_path) == [*broken, "h.iq", "i_433.92M.raw", "j.cu8"]


def test_a_recording_is_listed_once_however_it_is_described(tmp_path, opened, noise):
    write_recording(tmp_path / "a", [noise(9)], 1e6, None)
    make(tmp_path, "b_250k.cu8")
    for name in ("b1", "b2"):
        write_annotations(opened(tmp_path / "b_250k.cu8"), [], tmp_path / name)
    assert listed(tmp_path) == ["a.sigmf-meta", "b1.sigmf-meta"]


def test_links_are_followed_but_never_round_or_upward(tmp_path):
    make(tmp_path, "site/a/1.cu8", "elsewhere/2.cu8", "private.cu8")
    for link, target in {
        "a/loop": "site",
        "a/up": ".",
        "b": "elsewhere",
        "a/same.cu8": "site/a/1.cu8",
    }.items():
        (tmp_path / "site" / link).symlink_to(tmp_path / target)
    (tmp_path / "site/0").symlink_to("a")
    (tmp_path / "site/knot").symlink_to("knot")
    assert listed(tmp_path / "site") == ["a/1.cu8", "b/2.cu8"]


def test_a_zip_of_an_unknown_version_is_reported(tmp_path, opened):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("iq.npy", b"")
        archive.getinfo("iq.npy").extract_version = 64
    assert listed(tmp_path) == ["x.npz"]
    with pytest.raises(InputError, match="damaged"):
        opened(tmp_path / "x.npz")


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        find_files(tmp_path / "absent")
    make(tmp_path, "capture.bin")
    with pytest.raises(InputError, match=r"holds no IQ.*--format"):
        find_files(tmp_path)
