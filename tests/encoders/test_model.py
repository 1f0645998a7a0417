import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from emitprint import storage
from emitprint.encoders import model as model_file
from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Card, Model
from emitprint.errors import InputError, UsageError
from emitprint.io.frames import Frames

onnx = pytest.importorskip("onnx")

CARD = Card("dpr", Intake(1e6, "ble", 32), classes=2, flops=128)
ARRAYS = {"seen": np.zeros((0, 3), np.int64), "centres": np.eye(2)}


def graph(outside=None):
    """Sums I and sums Q."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        sums (float[n, 2, 32] samples) => (float[n, 2] embedding) { embedding = MatMul(samples, ones) }
    """)
    ones = onnx.numpy_helper.from_array(np.ones(32, np.float32), "ones")
    if outside:
        outside.write_bytes(ones.raw_data)
        onnx.external_data_helper.set_external_data(ones, outside.name)
        ones.ClearField("raw_data")
    model.graph.initializer.append(ones)
    return model.SerializeToString()


def with_member(name, content, compression=zipfile.ZIP_STORED):
    original, changed = zipfile.ZipFile(io.BytesIO(Model.of(CARD, graph(), ARRAYS).content)), io.BytesIO()
    with zipfile.ZipFile(changed, "w", compression) as archive:
        for member in original.namelist():
            archive.writestr(member, content if member == name else original.read(member))
    return changed.getvalue()


def test_a_model_survives_a_file_storage_and_another_process(tmp_path):
    model = Model.of(CARD, graph(), ARRAYS)
    model.write(tmp_path / "m.model")
    read = Model.read(tmp_path / "m.model")
    assert read.card == CARD
    assert read.arrays["centres"].tolist() == [[1, 0], [0, 1]]
    assert read == storage.restore(storage.dump(read), Model) == pickle.loads(pickle.dumps(read)) == model


def test_frames_of_any_length_are_cropped_or_padded_and_normalised():
    model = Model.of(CARD, graph(), ARRAYS)
    frames = Frames.of_rows([np.full(100, 5.0), np.full(8, -0.1j)], 1e6)
    np.testing.assert_allclose(model.embed(frames), [[32, 0], [0, -16]], atol=1e-4)
    assert model.embed(frames[:0]).shape == (0, 2)


def test_an_output_that_the_network_lacks_is_named():
    with pytest.raises(UsageError, match="gives logits"):
        Model.of(CARD, graph(), ARRAYS).outputs(Frames.of_rows([np.ones(32)], 1e6), "logits")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "not a model"),
        (lambda: pickle.dumps({"weights": 1}), "not a model"),
        (lambda: Model.of(CARD, graph(), ARRAYS).content[:-30], "not a model"),
        (lambda: Model.of(CARD, graph(), ARRAYS).content.replace(b"MatMul", b"MatMol"), "damaged"),
        (lambda: Model.of(CARD, graph(), {}).content, "not a model"),
        (lambda: with_member("card.json", json.dumps({"format": 2, "else": 1})), "format 2.*upgrade"),
        (lambda: with_member("card.json", "{"), "card is not valid"),
        (lambda: with_member("encoder.onnx", b"nonsense"), "does not run"),
        (
            lambda: Model.of(replace(CARD, intake=Intake(1e6, None, 64)), graph(), ARRAYS).content,
            "does not run",
        ),
        (lambda: Model.of(replace(CARD, intake=Intake(1e6, None, 10**9)), graph(), ARRAYS).content, "width"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "bad.model").write_bytes(content())
    with pytest.raises(InputError, match=rf"bad\.model: .*{message}"):
        Model.read(tmp_path / "bad.model")


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError):
            Model.read(path)


def test_a_network_may_not_read_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Model.of(CARD, graph(outside=tmp_path / "weights.bin"), ARRAYS).write("m.model")
    with pytest.raises(InputError, match="another file"):
        Model.read("m.model")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_size_limit_holds_packed_and_unpacked(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(model_file, "LARGEST_MODEL", 1 << 20)
    (tmp_path / "m.model").write_bytes(with_member("encoder.onnx", bytes(2 << 20), compression))
    with pytest.raises(InputError, match="at most 1 MiB"):
        Model.read(tmp_path / "m.model")
