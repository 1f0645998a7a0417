import io
import zipfile

import numpy as np
import pytest

from emitprint.errors import InputError
from emitprint.io.frames import Frames
from emitprint.io.frames_file import write_frames


@pytest.fixture
def reread(tmp_path, opened):
    def save_and_read(**arrays):
        np.savez_compressed(tmp_path / "x.npz", **{"sample_rate": 1e6} | arrays)
        return Frames.join(list(opened(tmp_path / "x.npz").batches()))

    return save_and_read


def test_real_files_equal_numpys_reading(data, opened):
    path = data / "testbed" / "test.npz"
    frames, stored = Frames.join(list(opened(path).batches())), np.load(path)
    np.testing.assert_array_equal(frames.iq.view(np.float32).reshape(-1, 256, 2), stored["iq"])
    for name in ("device", "receiver", "day", "group"):
        assert getattr(frames, name).tolist() == stored[name].astype(str).tolist()
    assert frames.index.tolist() == list(range(4800))
    assert frames.sample_rate == 25e6


def test_written_frames_come_back(tmp_path, opened, noise):
    columns = {
        "device": np.array(["=é, 'x'", None, "b"], object),
        "claimed": np.array([None, None, "00:11"], object),
        "reason": np.array([None, "too weak", None], object),
        "receiver": "roof",
        "day": "monday",
        "frequency": [1e9, np.nan, 2e9],
        "time": [0.5, 1, 2],
        "timestamp": 1.7e9 + np.array([0.5, 1, 2]),
        "snr_db": [3, 4, 5],
    }
    rows = [noise(9), noise(0), noise(4)]
    frames = Frames.of_rows(rows, 2e6, signal="wifi", equalised=True, start=[5, 6, 7], source="a", **columns)
    write_frames(tmp_path / "x.npz", frames)
    (back,) = opened(tmp_path / "x.npz").batches()
    for name in ("iq", "length", "sample_rate", "signal", "equalised", *columns):
        np.testing.assert_array_equal(getattr(back, name), getattr(frames, name))
    assert set(back.source) == {str(tmp_path / "x.npz")}
    assert back.start.tolist() == [-1] * 3
    assert np.load(tmp_path / "x.npz")["start"].tolist() == [5, 6, 7]
    assert next(opened(tmp_path / "x.npz", frequency=7.0).batches()).frequency.tolist() == [7] * 3


def test_groups_of_different_sources_stay_apart(tmp_path, opened, noise):
    frames = Frames.of(noise(3, 4), 1e6, source=["a", "a", "b"], group="1", frequency=5e8)
    write_frames(tmp_path / "x.npz", frames)
    (back,) = opened(tmp_path / "x.npz").batches()
    assert back.group[0] == back.group[1] != back.group[2]
    assert np.load(tmp_path / "x.npz")["frequency"].shape == ()


def test_no_frames_at_all(tmp_path, opened):
    write_frames(tmp_path / "x.npz", Frames.of_rows([], 1e6))
    assert list(opened(tmp_path / "x.npz").batches()) == []


def test_a_failed_write_leaves_the_old_file(tmp_path, noise, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "x.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        write_frames(tmp_path / "x.npz", Frames.of(noise(1, 4), 1e6))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    "store",
    [
        lambda iq: iq.astype(">c16"),
        np.asfortranarray,
        lambda iq: np.asfortranarray(np.stack([iq.real, iq.imag], -1).astype(np.float16)),
    ],
)
def test_every_way_to_store_samples_across_batches(store, reread, noise):
    frames = reread(iq=store(noise(5000, 3)), device=np.arange(5000) // 2500)
    np.testing.assert_array_equal(frames.iq, noise(5000, 3))
    assert frames.device.tolist() == ["0"] * 2500 + ["1"] * 2500


def test_labels_as_people_save_them(reread, noise):
    frames = reread(
        iq=noise(2, 3), device=[[3.0], [np.nan]], receiver=["é".encode(), b""], day="d", signal=b"ble"
    )
    assert frames.device.tolist() == ["3", None]
    assert frames.receiver.tolist() == ["é", None]
    assert (frames.day.tolist(), frames.signal) == (["d", "d"], "ble")


def test_only_a_row_whose_signal_is_not_finite_is_unusable(reread):
    frames = reread(iq=np.array([[1, np.nan], [np.inf, 1], [1e300, 1], [1, 2]], complex), length=[1, 2, 2, 2])
    assert frames.reason.tolist() == [None, "not finite", "not finite", None]
    assert frames.iq.tolist() == [[1, 0], [0, 0], [0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"iq": np.zeros((2, 3))}, "must be complex"),
        ({"iq": np.zeros(3, complex)}, "must be complex"),
        ({"device": np.array(["a", None], object)}, "pickled"),
        ({"device": ["a", "b", "c"]}, "there are 2 frames"),
        ({"length": [1, 4]}, "between 0 and"),
        ({"length": [1.5, 2]}, "whole numbers"),
        ({"time": ["a", "b"]}, "real numbers"),
        ({"sample_rate": [1e6, 2e6]}, "one value"),
        ({"iq": np.zeros((3_000_000, 1, 2), np.int8)}, "would expand"),
        ({"sample_rate": 0}, "--rate"),
        ({"sample_rate": np.nan}, "--rate"),
    ],
)
def test_bad_arrays(arrays, cause, reread, noise):
    with pytest.raises(InputError, match=cause):
        reread(**{"iq": noise(2, 3)} | arrays)


@pytest.mark.parametrize(
    ("shape", "claimed_size", "cause"),
    [
        ((10**9, 10**6), None, "declares the shape"),
        ((10**12, 0), None, "rows have 0"),
        ((1, 1), 2**31, "expand"),
    ],
)
def test_huge_declarations_are_refused_from_the_headers(shape, claimed_size, cause, tmp_path, opened):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<c8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("iq.npy", header.getvalue())
        archive.getinfo("iq.npy").file_size = claimed_size or len(header.getvalue())
    with pytest.raises(InputError, match=cause):
        opened(tmp_path / "x.npz", sample_rate=1e6)


@pytest.mark.parametrize("signal", ["lora", "LoRa", " LORA:sf=7"])
def test_the_signal_may_be_spelt_as_on_the_command_line(signal, reread, noise):
    assert reread(iq=noise(2, 8), signal=signal).signal == "lora"
