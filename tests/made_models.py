"""Model files written by hand, sound or not."""

import io
import zipfile

import msgspec
import numpy as np
import pytest
import safetensors.numpy

from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Card

onnx = pytest.importorskip("onnx")

CARD = Card("dpr", Intake(1e6, "ble", 32), classes=2, flops=128)
ARRAYS = {"seen": np.zeros((0, 3), np.int64), "centres": np.eye(2)}
SUMS = "embedding = MatMul(samples, ones)"  # of I and of Q


def network(nodes=SUMS, takes="float[n, 2, 32] samples", gives="float[n, 2] embedding", **constants):
    """`nodes` is ONNX's text syntax."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> net ({takes}) => ({gives}) {{ {nodes} }}'
    )
    for name, values in {"ones": np.ones(32, np.float32), **constants}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def content(model=None, arrays=ARRAYS, members=None, packing=zipfile.ZIP_STORED, intake=None, **card):
    """`intake` and `card` change fields of `CARD`, and `members` replace whole members."""
    fields = msgspec.to_builtins(CARD) | card
    fields["intake"] |= intake or {}
    sound = {
        "card.json": msgspec.json.encode(fields),
        "encoder.onnx": (model or network()).SerializeToString(),
        "arrays.safetensors": safetensors.numpy.save(arrays),
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, member in (sound | (members or {})).items():
            archive.writestr(zipfile.ZipInfo(name), member, packing)
    return file.getvalue()
