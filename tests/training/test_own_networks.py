"""Whatever PyTorch exports and ONNX Runtime runs is a model, with the results that it had in version 0.1."""

import numpy as np
import onnxruntime
import pytest

pytest.importorskip("torch")

import torch
from own_networks import ZOO

from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Card, Model
from emitprint.io.frames import Frames
from emitprint.specs import NoOptions
from emitprint.training import loop
from emitprint.training.export import export_graph

pytestmark = pytest.mark.filterwarnings("ignore")

INTAKE = Intake(1e6, None, 32)
FRAMES = Frames.of(np.random.default_rng(0).normal(size=(2100, 32, 2)), 1e6)
BATCHES = [slice(2048), slice(2048, None)]  # as that version ran them
INPUTS = INTAKE.samples(INTAKE.cut(FRAMES).iq)


@pytest.mark.parametrize("name", ZOO)
def test_it_is_stored_and_agrees_with_the_untouched_graph_and_with_pytorch(name, monkeypatch):
    graphs = []
    monkeypatch.setattr(loop, "export_graph", lambda *given: graphs.append(export_graph(*given)) or graphs[0])
    with loop.training_run(loop.Job("own", FRAMES[:6], np.arange(6) % 3, NoOptions(), 0), INTAKE) as run:
        network = ZOO[name]().eval()
        vectors = run.model(network).embed(FRAMES)
    plain = onnxruntime.InferenceSession(graphs[0])
    expected = np.concatenate([plain.run(["embedding"], {"samples": INPUTS[rows]})[0] for rows in BATCHES])
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    with torch.no_grad():
        last = network(torch.from_numpy(INPUTS[BATCHES[-1]]))["embedding"]
    np.testing.assert_allclose(vectors[BATCHES[-1]], last, atol=1e-3)


def test_odd_outputs_matter_only_to_whoever_asks_for_them():
    graph = export_graph(ZOO["odd outputs"]().eval(), {"samples": INPUTS[:2]})
    model = Model.of(Card("own", INTAKE, 3, 0), graph, {"seen": np.zeros((0, 3), np.int64)})
    assert model.outputs(FRAMES[:5], "logits")[0].shape == (5, 1)
    assert not model.gives_classes("logits")
