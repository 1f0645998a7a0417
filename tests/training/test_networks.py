import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from emitprint.encoders.intake import Intake
from emitprint.io.frames import Frames
from emitprint.specs import NoOptions
from emitprint.training.examples import Examples
from emitprint.training.hybrid import HybridEncoder
from emitprint.training.loop import Job, training_run
from emitprint.training.networks import Classifier, dpr_encoder, dpr_trunk
from emitprint.training.quantised import quantised_loss
from emitprint.training.views import random_view, supervised_contrastive_loss, viewed

FRAMES = Frames.of(np.random.default_rng(0).normal(size=(12, 256, 2)), 25e6)
LABELS = np.arange(12) % 3
HYBRID = Intake(25e6, None, 256, features=3)


def classifier(encoder, dimensions, classes):
    return Classifier(dpr_encoder(dpr_trunk(encoder), dimensions), torch.nn.Linear(dimensions, classes))


@pytest.mark.parametrize(("shape", "expected"), [(("tiny", 64, 3), 15_331), (("resnet1d", 128, 20), 991_124)])
def test_parameter_counts_are_those_of_the_authors_encoders(shape, expected):
    assert sum(parameter.numel() for parameter in classifier(*shape).parameters()) == expected


@pytest.mark.parametrize(("size", "megaflops"), [("paper", 180.5), ("small", 2.5)])
def test_the_cost_of_each_size(size, megaflops):
    with training_run(Job("test", FRAMES, LABELS, NoOptions(), 0), HYBRID) as run:
        model = run.model(HybridEncoder(size, 64, run.training))
    assert model.card.flops / 1e6 == pytest.approx(megaflops, abs=0.1)


def test_contrastive_loss_check_value():
    features = torch.tensor([(4.0, 0), (5, 1), (3, 1), (8, 1), (0, 3), (1, 4), (1, 7), (2, 3)])
    assert supervised_contrastive_loss(features, torch.arange(8) // 4).item() == pytest.approx(
        1.218036, abs=1e-5
    )
    assert supervised_contrastive_loss(features, torch.arange(8)).item() == 0


def test_each_term_of_the_quantised_loss_moves_only_what_it_should():
    latent = torch.tensor([[1.0, 0.5]], requires_grad=True)
    codewords = torch.tensor([[1.0, 1], [-5, 0]], requires_grad=True)
    loss = quantised_loss(latent, torch.tensor([0]), codewords, lambda scaled: scaled)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2) + 0.25 + 0.25 * 0.25)
    assert codewords.grad.tolist() == [[0, 1], [0, 0]]
    assert latent.grad.tolist() == [[-8, 8 - 0.25]]


def test_views_vary_phase_shift_gain_and_noise_within_their_ranges():
    pulse = np.zeros((2000, 256), np.complex64)
    pulse[:, 2] = 16
    views = random_view(pulse, np.random.default_rng(0))
    places = np.abs(views).argmax(axis=1)
    peaks = views[np.arange(2000), places]
    assert set((places + 5) % 256) == set(range(15))
    assert np.quantile(np.abs(peaks) / 16, [0.01, 0.99]) == pytest.approx([0.8, 1.2], abs=0.02)
    assert abs(np.mean(peaks / np.abs(peaks))) < 0.06
    snr_db = 10 * np.log10(np.abs(peaks) ** 2 / 256 / np.mean(np.abs(views[:, 20:240]) ** 2, axis=1))
    assert np.quantile(snr_db, [0.01, 0.99]) == pytest.approx([15, 40], abs=1)


def test_both_views_keep_their_examples_label_and_features():
    examples = Examples.of(HYBRID, FRAMES, LABELS)
    batch, clean = viewed(examples, 2, np.random.default_rng(0)), examples.batch()
    assert not np.allclose(batch["samples"][:12], batch["samples"][12:])
    for name in ("labels", "features"):
        assert np.array_equal(batch[name], np.concatenate([clean[name]] * 2))
