import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest

from emitprint import Frames
from emitprint.bench.data import Inventory, WisigFile
from emitprint.bench.plan import Request, plan
from emitprint.errors import EmitprintError
from emitprint.simulate.imitations import write_shen, write_wisig

DAYS = ("2021_03_01", "2021_03_08", "2021_03_15", "2021_03_23")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EMITPRINT_CACHE", str(tmp_path / "cache"))


def cells(parts):
    return [cell for part in parts for cell in part.cells]


def named(parts, column):
    return list(dict.fromkeys(getattr(cell, column) for cell in cells(parts)))


def packets(parts):
    return {(*cell[:3], cell.first + row) for cell in cells(parts) for row in range(cell.packets)}


def numbered_wisig(path, transmitters, receivers, count):
    """Each packet's samples are its position in its cell, from 1."""
    tx, rx, day, row = (
        a.ravel() for a in np.meshgrid(transmitters, receivers, DAYS, range(count), indexing="ij")
    )
    frames = Frames.of(np.repeat(row[:, None] + 1 + 0j, 256, axis=1), 25e6, device=tx, receiver=rx, day=day)
    write_wisig(path, frames, frames)


def test_the_33_runs_are_the_published_ones(data):
    path = data.parent / "methods" / "dpr-splits.json"
    if not path.exists():
        pytest.skip("the list of DPR-RFFI's splits is absent")
    runs = {run.name: run for run in plan(Request(["dpr-*"], simulate=True, recipes=["dpr"]))}
    for dataset in json.loads(path.read_text("utf-8"))["datasets"].values():
        for protocol in dataset["protocols"]:
            for expected in protocol["splits"]:
                run = runs.pop(f"{protocol['name']}/split{expected['split']}")
                enrolment, test = run.split.enrolment, run.split.test
                assert named(enrolment, "transmitter") == expected["known_tx"]
                assert named(test[2:], "transmitter") == expected["unknown_tx"]
                assert named(enrolment, "receiver") == protocol["source_rx"]
                assert named(test[:1], "receiver") == protocol["shifted_rx"]
                counts = [
                    sum(cell.packets for cell in cells(parts)) for parts in (enrolment, test[:2], test[2:])
                ]
                assert counts == list(protocol["packets"].values())
                assert run.protocol.draw == dataset["sampling"]
                assert f"encoder={dataset['encoder']}" in run.recipes["dpr"]
    assert not runs


def test_one_published_run_is_pinned():
    (run,) = plan(Request(["rx9-3_tx2-4"], simulate=True, splits=[2], recipes=["default"]))
    assert named(run.split.enrolment, "transmitter") == ["20-19", "6-15"]
    assert named(run.split.test[:1], "receiver") == ["1-1", "2-1", "20-1"]
    assert not {cell[:3] for cell in cells(run.split.enrolment)} & {
        cell[:3] for cell in cells(run.split.test)
    }


@pytest.mark.parametrize("draw", ["random", "head"])
def test_the_packets_drawn_from_a_cell(tmp_path, draw):
    numbered_wisig(tmp_path / "ManySig.pkl", list("abcdef"), ["x", "y"], 20)
    settings = {"receivers": 2, "transmitters": 6, "source_receivers": 1, "least_packets": 20, "packets": 5}
    (run,) = plan(Request(["RX9-3_TX2-4"], tmp_path, splits=[1], settings=settings | {"draw": draw}))
    frames = run.split.test[1].read()[:5]
    text = f"42|shifted_known_day|{frames.device[0]}|{frames.receiver[0]}|2021_03_01|day_shift"
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "little"))
    expected = sorted(rng.choice(20, 5, replace=False)) if draw == "random" else list(range(5))
    assert (frames.iq[:, 0].real - 1).tolist() == expected


def test_pools_come_from_the_counts(tmp_path, monkeypatch, caplog):
    usable = np.array([[1, 1, 0, 1], [1, 1, 1, 1], [0, 1, 1, 1], [1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 1]])

    def inventory(file):
        counts = np.repeat(30 * usable[:, :, None], 4, axis=2)
        counts[0, 1, 0] -= not file.equalised  # a is one raw packet short at x, on the shifted day
        return Inventory(tuple("abcdef"), tuple("wxyz"), DAYS, counts)

    monkeypatch.setattr(WisigFile, "inventory", inventory)
    (tmp_path / "ManyTx.pkl").touch()
    settings = {"receivers": ["w", "x"], "transmitters": 3, "source_receivers": 1, "known": 1, "unknown": 2}
    request = Request(["MTX_RX3-9_TX20-80"], tmp_path, settings=settings)
    # wy, wz, xy, xz and yz each hear three; wy has 8 usable pairs, and wz, which is before yz, has 9.
    run = plan(request)[0]
    assert sorted(named(run.split.test, "receiver")) == ["w", "z"]
    assert sorted(named(run.split.test, "transmitter")) == ["a", "b", "d"]
    assert caplog.records[-1].message.endswith("not the protocol's: it has z")
    with pytest.raises(EmitprintError, match="nothing to run"):
        plan(replace(request, settings=settings | {"transmitters": 4}))
    assert "has 3 transmitters with enough packets at 2 receivers" in caplog.text


@pytest.mark.parametrize(
    ("protocol", "sizes"),
    [("vq-lora", [30_000, 1000, 1500, 1500]), ("vq-wisig", [50 * 72, 350, 150 + 175, 150 + 175 + 125])],
)
def test_discovery_keeps_its_parts_apart(protocol, sizes):
    for run in plan(Request([protocol], simulate=True, recipes=["default"])):
        split = run.split
        parts = [packets(part) for part in (split.pretraining, split.enrolment, split.test, split.held_out)]
        assert list(map(len, parts)) == sizes
        reused = 150 if protocol == "vq-wisig" else 0  # a cell has no room for further enrolled packets
        assert (
            len(set.union(*parts, packets(split.shifted)))
            == sum(sizes) + len(packets(split.shifted)) - reused
        )
        assert not set(named(split.pretraining, "transmitter")) & set(named(split.test[1:], "transmitter"))


def test_lora_packets_count_within_each_device(tmp_path):
    for name, first, count in (("training_aug", 1, 3), ("residential", 31, 3), ("rogue", 41, 2)):
        iq = np.tile(np.arange(1, 7)[:, None] + 0j, (count, 8192))
        frames = Frames.of(iq, 1e6, device=np.repeat(np.arange(first, first + count), 6))
        write_shen(tmp_path / "dataset" / "Test" / f"dataset_{name}.h5", frames)
    settings = {"pretrained": 3, "pretraining_packets": 4, "enrolled": 2, "enrolled_packets": [3, 2, 1]}
    settings |= {"unseen": 2, "unseen_packets": [1, 2]}
    split = plan(Request(["vq-lora"], tmp_path, settings=settings))[0].split
    read = [part.read() for part in (*split.test, *split.held_out)]
    assert [frames.iq[:, 0].real.tolist() for frames in read] == [[4, 5, 4, 5], [1, 1], [6, 6], [2, 3, 2, 3]]
    assert [frames.device[-1] for frames in read] == ["32", "42", "32", "42"]


def test_noise_goes_on_the_test_alone_at_the_stated_level():
    request = Request(["vq-wisig-snr"], simulate=True, splits=[1], recipes=["default"])
    (run,) = plan(replace(request, settings={"snr_db": 10}))
    assert run.name == "vq-wisig-snr/snr_db=10/split1"
    assert run.split.enrolment[0].snr_db is run.split.pretraining[0].snr_db is None
    noisy, clean = run.split.test[0].read().iq, replace(run.split.test[0], snr_db=None).read().iq
    assert np.mean(np.sum(abs(noisy - clean) ** 2, 1) / np.sum(abs(clean) ** 2, 1)) == pytest.approx(
        0.1, rel=0.03
    )


def test_options_yield_to_the_more_particular():
    recipes = ["default", "knn", "knn:epochs=3", "vq"]
    (run,) = plan(
        Request(["MTX_RX9-3_TX20-20"], simulate=True, quick=True, recipes=recipes, options={"epochs": 7})
    )
    assert run.recipes["knn"] == "knn:encoder=tiny,epochs=7,int8=True"
    assert run.recipes["knn:epochs=3"] == "knn:encoder=tiny,epochs=3,int8=True"
    assert "epochs=7" in run.recipes["vq"]
    sweep = plan(Request(["vq-wisig-codebook"], simulate=True, splits=[1], recipes=recipes))
    assert [list(run.recipes) for run in sweep] == [["vq"]] * 4
    assert "codewords=256" in sweep[-1].recipes["vq"]


def test_every_protocol_can_be_planned():
    for quick in (False, True):
        runs = plan(Request(["all"], simulate=True, quick=quick, splits=[1]))
        assert len({run.protocol.name for run in runs}) == 21
        assert len(runs[0].recipes) >= 15
