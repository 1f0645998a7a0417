"""An exported model against the PyTorch network that it came from."""

import io
import zipfile
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

pytest.importorskip("torch")

import onnx
import torch
from own_networks import Layers, chain
from radios import many
from torch import nn

from emitprint.encoders import model as model_file
from emitprint.encoders.intake import Intake
from emitprint.encoders.network.cost import cost_of, foreseen
from emitprint.encoders.network.messages import read_model
from emitprint.encoders.network.worker import start_session
from emitprint.errors import EmitprintError
from emitprint.io.frames import Frames
from emitprint.specs import NoOptions
from emitprint.training import export
from emitprint.training.classifier import Classification
from emitprint.training.comparators.medae import ShrinkageDenoising
from emitprint.training.comparators.ossei import ClassAutoencoders
from emitprint.training.eight_bit import eight_bit_graph
from emitprint.training.examples import Examples
from emitprint.training.hybrid import HybridEncoder
from emitprint.training.loop import Job, training_run
from emitprint.training.networks import (
    Classifier,
    Trunk,
    convolution,
    dpr_encoder,
    dpr_trunk,
    residual_blocks,
)
from emitprint.training.objective import feed, infer, tensors

FRAMES = Frames.of(np.random.default_rng(0).normal(size=(12, 256, 2)), 25e6)
JOB = Job("test", FRAMES, np.arange(12) % 3, NoOptions(), 0)
PLAIN = Intake(25e6, None, 256)
HYBRID, IMAGE = replace(PLAIN, features=3), replace(PLAIN, features=3, transform="spectrogram")
ON_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device")


def classifier(trunk):
    return Classifier(dpr_encoder(trunk, 64), nn.Linear(64, 3))


# CUDA convolves in TensorFloat-32 by default, which keeps 10 bits of each factor.
@pytest.mark.parametrize(("device", "tolerance"), [("cpu", 1e-5), pytest.param("cuda", 5e-3, marks=ON_CUDA)])
@pytest.mark.parametrize(
    ("intake", "build"),
    [
        (PLAIN, lambda _: classifier(dpr_trunk("tiny"))),
        (PLAIN, lambda _: classifier(dpr_trunk("resnet1d"))),
        (PLAIN, lambda _: ClassAutoencoders(dpr_encoder(dpr_trunk("tiny"), 16), 16, 3)),
        (HYBRID, lambda examples: HybridEncoder("small", 64, examples)),
        (IMAGE, lambda examples: HybridEncoder("paper", 64, examples)),
        (replace(IMAGE, width=24), lambda examples: HybridEncoder("small", 8, examples)),
    ],
)
def test_pytorch_on_its_device_agrees_with_the_model_on_the_cpu(intake, build, device, tolerance):
    with training_run(JOB, intake) as run:
        network = build(run.training).to(device)
        for _ in range(3):  # so that batch normalisation has statistics of its own to export
            feed(network.train(), tensors(run.training.batch(), network))
        model = run.model(network)
    expected = infer(network, Examples.of(intake, FRAMES))
    assert expected["embedding"].device.type == device
    assert model.output_names == [name for name in expected if name != "labels"]
    for name, output in zip(model.output_names, model.outputs(FRAMES, *model.output_names), strict=True):
        np.testing.assert_allclose(output, expected[name].cpu(), atol=tolerance, rtol=tolerance)
    assert model._parts.network.local
    assert model.embed(FRAMES).std(axis=0).max() > 1e-3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "network",
    [
        Layers(lambda x: x.permute(0, 2, 1)[:, 1::3, -5:].sum(1)),
        Layers(lambda x: torch.cat([x @ x.transpose(1, 2), x[:, :, 3, None]], 2).mean(1, keepdim=True)),
        chain(nn.Conv1d(2, 6, 4, 3, 5, dilation=2, groups=2), nn.MaxPool1d(3, 2, 1)),
        classifier(ShrinkageDenoising.trunk("")),
    ],
)
def test_every_shape_is_foreseen_as_onnx_runtime_makes_it(network):
    inputs = PLAIN.inputs(FRAMES.iq[:5])
    watched = onnx.load_from_string(export.export_graph(network.eval(), PLAIN.inputs(FRAMES.iq[:2])))
    names = [name for node in watched.graph.node for name in node.output if name]
    watched.graph.ClearField("output")
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    graph = watched.SerializeToString()
    bare, shapes = read_model(graph).graph, {"samples": (5, 2, 256)}
    made = start_session(graph).run(names, inputs)
    assert [result.shape for *_, result in foreseen(bare, shapes)] == [result.shape for result in made]
    assert cost_of(bare, shapes).flops == 5 * export.count_flops(network, inputs)


def test_a_network_that_does_not_run_is_named():
    with pytest.raises(EmitprintError, match=r"training test.*finite"), training_run(JOB, PLAIN) as run:
        run.model(Layers(lambda x: x.log()))


@cache
def trained():
    """A small residual classifier of three radios, and its run."""
    frames = many(range(3), 120)
    labels = np.unique(frames.device, return_inverse=True)[1]
    with training_run(replace(JOB, frames=frames, labels=labels), Intake.suiting(frames)) as run:
        stem = convolution(2, 32, 7, 4), nn.ReLU(), nn.MaxPool2d((1, 2))
        network = classifier(Trunk(48, *stem, *residual_blocks(32, [(32, 1), (48, 2)])))
        Classification(network, run).trained(5)
    return run, network


def test_eight_bits_keep_the_embeddings_and_the_cost():
    run, network = trained()
    exact, quick, later = run.model(network), run.model(network, int8=True), many(range(3, 9), 20)
    assert (quick.card.training["precision"], quick.card.flops) == ("int8", exact.card.flops)
    assert quick._parts.network.local
    devices = exact.embed(later).reshape(6, 20, -1)
    errors = quick.embed(later) - exact.embed(later)
    assert 0 < np.mean(errors**2) < 0.15**2 * devices.var(axis=1).mean()


def test_eight_bit_results_do_not_depend_on_the_batch_and_cannot_saturate_without_vnni():
    run, network = trained()
    model, later = run.model(network, int8=True), many(range(3, 5), 10)
    alone = np.concatenate([model.embed(frame) for frame in later.batches(1)])
    np.testing.assert_allclose(alone, model.embed(later), atol=1e-5)
    graph = onnx.load_from_string(zipfile.ZipFile(io.BytesIO(model.content)).read(model_file.GRAPH)).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    kernels = [stored[node.input[3]].astype(int) for node in graph.node if node.op_type == "QLinearConv"]
    assert len(kernels) == 5
    assert 2 * 255 * max(np.abs(kernel).max() for kernel in kernels) < 2**15


def test_a_network_that_eight_bits_would_blur_stays_in_floats():
    run, network = trained()
    network = deepcopy(network)
    with torch.no_grad():  # one channel, which nothing reads, takes up the whole of a scale
        first, _, second = network.encoder[0][3].branch
        first[1].bias[0], second[0].weight[:, 0] = 1e4, 0
    model = run.model(network, int8=True)
    assert model.card.training["int8_error"] > export.LARGEST_ERROR
    assert np.array_equal(model.embed(run.job.frames), run.model(network).embed(run.job.frames))


def test_a_network_with_matrix_products_between_its_convolutions_stays_in_floats():
    inputs = PLAIN.inputs(FRAMES.iq)
    assert (
        eight_bit_graph(
            export.export_graph(classifier(ShrinkageDenoising.trunk("")).eval(), inputs), [inputs]
        )
        is None
    )


def test_too_few_bursts_to_calibrate_on_leave_it_in_floats():
    with training_run(JOB, PLAIN) as run:
        assert run.model(classifier(dpr_trunk("tiny")), int8=True).card.training["precision"] == "float32"


def test_the_error_is_measured_against_each_devices_own_scatter():
    exact = np.array([[0.0], [2], [100], [102]])
    assert export.relative_error(exact, exact + 0.5, np.array([4, 4, 9, 9])) == pytest.approx(0.5 / 2**0.5)
