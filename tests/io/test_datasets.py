import os
import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
from made_files import samples_of

from emitprint.errors import InputError, UsageError
from emitprint.io.datasets import plain_pickle
from emitprint.io.datasets.wisig import open_wisig
from emitprint.io.folders import find_files
from emitprint.io.frames import Frames
from emitprint.simulate.imitations import write_oracle, write_oregon_state, write_shen, write_wisig


@pytest.fixture
def packets(noise):
    """In cell order, with short and empty cells."""
    return Frames.of(
        noise(6, 256),
        25e6,
        device=["14-10"] * 4 + ["14-7"] * 2,
        receiver=["1-1", "1-1", "1-1", "2-1", "1-1", "2-1"],
        day=["2021_03_01"] * 4 + ["2021_03_08"] * 2,
    )


def tree(cell, **changes):
    names = {"tx_list": ["t"], "rx_list": ["r"], "capture_date_list": ["d"], "equalized_list": [1]}
    return names | {"max_sig": None, "data": [[[[cell]]]]} | changes


def whole(frame_set):
    return Frames.join(list(frame_set.batches()))


@pytest.mark.parametrize(("protocol", "module"), [(3, b"numpy.core"), (3, None), (4, None), (5, None)])
def test_wisig_equals_what_pickle_loads(protocol, module, tmp_path, opened, packets):
    raw = packets[:5]
    path = write_wisig(tmp_path / "Many.pkl", packets, Frames.of(-raw.iq, 25e6, **labels(raw)), protocol)
    loaded = pickle.loads(path.read_bytes())
    if module:
        path.write_bytes(path.read_bytes().replace(b"numpy._core", module))
    for eq, overrides in enumerate([{"format": "wisig-raw"}, {}]):
        wisig = opened(path, **overrides)
        assert (wisig.signal, wisig.equalised, wisig.sample_rate, wisig.frequency) == (
            "wifi",
            eq,
            25e6,
            2462e6,
        )
        for tx, rx, day in np.ndindex(2, 2, 2):
            cell = wisig.cell(wisig.transmitters[tx], wisig.receivers[rx], wisig.days[day])
            stored = loaded["data"][tx][rx][day][eq]
            np.testing.assert_array_equal(cell.iq, stored[..., 0] + 1j * stored[..., 1])
            assert wisig.counts[tx, rx, day] == len(stored)
    frames = whole(opened(path))
    np.testing.assert_array_equal(frames.iq, packets.iq)
    assert labels(frames) == labels(packets)
    assert len(set(frames.group[:3])) == 1 == len(set(frames.group)) - 3
    assert opened(path).cell("14-10", "1-1", "2021_03_01", [2, 0]).index.tolist() == [2, 0]
    with pytest.raises(UsageError, match="'9-9'"):
        opened(path).cell("9-9", "1-1", "2021_03_01")
    assert [found.path for found in find_files(tmp_path)] == [path]


def labels(frames):
    return {name: getattr(frames, name).tolist() for name in ("device", "receiver", "day")}


@pytest.mark.parametrize("protocol", [3, 5])
@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        lambda cell: cell.astype(">f4"),
        lambda cell: cell.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    ],
)
def test_wisig_custom_subsets(protocol, store, tmp_path, opened):
    cell = store(np.arange(1024.0).reshape(2, 256, 2))
    subset = tree(None, rx_list=["r", "s", "u"], equalized_list=[0], data=[[[[[]]], [[]], [[cell]]]])
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(subset, protocol))
    frames = whole(opened(tmp_path / "x.pkl"))
    assert frames.iq.view(np.float32).ravel().tolist() == list(range(1024))
    assert (frames.equalised, set(frames.receiver)) == (False, {"u"})
    with pytest.raises(InputError, match="no equalised packets"):
        open_wisig(tmp_path / "x.pkl", equalised=True)


def test_wisig_is_converted_once_and_again_when_it_changes(tmp_path, opened, packets, monkeypatch):
    loads, load = [], plain_pickle.load
    monkeypatch.setattr(plain_pickle, "load", lambda path: loads.append(path) or load(path))
    path = write_wisig(tmp_path / "x.pkl", packets)
    assert (opened(path).count, opened(path).count, len(loads)) == (6, 6, 1)
    os.truncate(opened(path).cache, 100)
    assert len(whole(opened(path))) == 6
    assert opened(write_wisig(path, packets[:2])).count == 2


def test_wisig_converts_in_far_less_memory_than_its_size(tmp_path, opened):
    cells = [[[np.zeros((50, 256, 2))]] for _ in range(100)]
    subset = tree(None, rx_list=[str(number) for number in range(100)], data=[cells])
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(subset, 3))
    tracemalloc.start()
    count = opened(tmp_path / "x.pkl").count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < (tmp_path / "x.pkl").stat().st_size / 10


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_runs_nothing(protocol, tmp_path, opened):
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(tree(MakesAFolder(tmp_path / "ran")), protocol))
    with pytest.raises(InputError, match="mkdir, which is not allowed" if protocol > 1 else None):
        opened(tmp_path / "x.pkl")
    assert not (tmp_path / "ran").exists()


CELL = np.zeros((77, 256, 2))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([1]), "no list `tx_list`"),
        (pickle.dumps(tree(CELL))[:5000], "cut short"),
        (pickle.dumps(tree(CELL[:, :100].copy())), "shape"),
        (pickle.dumps(tree(CELL.astype(object))), "floating-point"),
        (pickle.dumps(tree(CELL, rx_list=["r", "s"])), "rx_list"),
        (pickle.dumps(tree(CELL), 3).replace(b"KM", b"J\xff\xff\xff\x7f"), "declares the shape"),
        (
            pickle.dumps(tree(0, tx_list=list(map(str, range(9000))), data=[[[[CELL]]]] * 9000)),
            "would expand",
        ),
        (b"\x80\x04\x8e" + (2**62).to_bytes(8, "little"), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pickles(content, cause, tmp_path, opened):
    (tmp_path / "x.pkl").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path / "x.pkl")


def test_shen_rows_hold_all_i_then_all_q(tmp_path, opened, noise):
    frames = Frames.of(noise(6, 8192), 1e6, device=list("aabbcc"))
    path = write_shen(tmp_path / "dataset_residential.h5", frames, first_label=31, cfo=np.arange(6.0))
    with h5py.File(path) as file:
        assert (file["data"].shape, file["label"].shape) == ((6, 16384), (1, 6))
        assert complex(file["data"][1, 5], file["data"][1, 8197]) == frames.iq[1, 5]
    shen = opened(find_files(tmp_path)[0].path)
    assert (shen.signal, shen.sample_rate, shen.stored_cfo[5]) == ("lora", 1e6, 5)
    np.testing.assert_array_equal(whole(shen).iq, frames.iq)
    assert whole(shen).device.tolist() == ["31", "31", "32", "32", "33", "33"]
    for rows in (slice(1, 4), [5, 0, 1, 5], shen.labels == 32, slice(0)):
        np.testing.assert_array_equal(shen.rows(rows).iq, frames.iq[rows])


@pytest.mark.parametrize("shape", [(2,), (2, 1), (1, 2)])
def test_shen_of_another_length_states_no_rate(shape, tmp_path, opened):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["data"], file["label"] = np.ones((2, 64), np.float32), np.reshape([4, 5], shape)
    with pytest.raises(InputError, match="--rate"):
        opened(tmp_path / "x.h5")
    assert whole(opened(tmp_path / "x.h5", sample_rate=5e5)).device.tolist() == ["4", "5"]


@pytest.mark.parametrize(
    ("add_data", "cause"),
    [
        (lambda file: file.create_dataset("data", (10**9, 16384), "f8", chunks=(1, 16384)), "would expand"),
        (lambda file: file.create_dataset("data", (1, 2), "f8", external=[("other", 0, 16)]), "of its own"),
        (lambda file: file.update(data=h5py.ExternalLink("other.h5", "data")), "of its own"),
        (lambda file: file.update(data=np.ones((2, 16384))), "2 packets"),
        (lambda file: file.update(data=np.ones((1, 16384), complex)), "real numbers"),
    ],
)
def test_bad_hdf5(add_data, cause, tmp_path, opened):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["label"] = [1]
        add_data(file)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path / "x.h5")


def test_oracles_datatype_comes_from_its_size(tmp_path, opened, noise, caplog):
    path = write_oracle(tmp_path, noise(100), "3123D7B", feet=14)
    assert [found.path for found in find_files(tmp_path)] == [path]
    data = path.with_suffix(".sigmf-data")
    recording = opened(data)
    assert (recording.device, recording.sample_rate, recording.frequency) == ("3123D7B", 5e6, 2.45e9)
    np.testing.assert_array_equal(samples_of(recording), noise(100))
    assert "cf64_le" in caplog.text
    noise(100).tofile(data)
    assert opened(path).format == "cf32_le"
    noise(150).tofile(data)
    with pytest.raises(InputError, match="--format"):
        opened(path)
    assert opened(path, format="cf64").samples == 75


def test_oracles_imbalances_are_labelled_by_number(tmp_path, opened, noise):
    path = write_oracle(tmp_path, noise(10), "3123D76")
    for file in list(path.parent.iterdir()):
        renamed = file.rename(tmp_path / f"Demod_WiFi_cable_X310_3123D76_IQ#13_run1{file.suffix}")
    assert opened(renamed).device == "13"


def test_oregon_state_labels_come_from_the_layout(tmp_path, opened, noise):
    write_oregon_state(tmp_path, noise(50), device=7, day=2, transmission=3)
    write_oregon_state(tmp_path, noise(50), device=12, receiver=2)
    for place in (
        "Diff_Days_Wired_Setup/Day5/Device4/dev4_rx9_iq.dat",
        "Diff_Distances_Setup/10m/IQ_21.dat",
        "Diff_Receivers_Setup/Outdoor/Recv1/IQ_3.dat",
    ):
        path = tmp_path / "LoRa-Dataset" / place
        path.parent.mkdir(parents=True)
        noise(50).tofile(path)
    recordings = [opened(found.path) for found in find_files(tmp_path)]
    assert [(recording.device, recording.receiver, recording.day) for recording in recordings] == [
        ("Device7", None, "Day2"),
        ("Device4", None, "Day5"),
        ("Device21", None, None),
        ("Device12", "RX2", None),
        ("Device3", "RX1", None),
    ]
    for recording in recordings:
        assert (recording.sample_rate, recording.frequency, recording.signal) == (1e6, 915e6, "lora")
        np.testing.assert_array_equal(samples_of(recording), noise(50))


def test_a_like_name_outside_the_layout_gets_no_rate(tmp_path, opened, noise):
    noise(50).tofile(tmp_path / "IQ_1.dat")
    with pytest.raises(InputError, match="--rate"):
        opened(tmp_path / "IQ_1.dat", format="cf32")
