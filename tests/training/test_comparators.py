"""The comparators' networks and losses, against published sizes and values worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from brief_training import enrolment

from emitprint.encoders.intake import Intake
from emitprint.recipes import find_recipe
from emitprint.training.comparators.gcd import mixed_contrastive_loss
from emitprint.training.comparators.grouping import affinities, regrouped
from emitprint.training.comparators.heads import CosineMargin, ReciprocalPoints
from emitprint.training.comparators.medae import Denoising, Shrinkage, ShrinkageDenoising
from emitprint.training.comparators.openncd import openncd_loss, partners
from emitprint.training.comparators.ossei import Autoencoder, ClassAutoencoding
from emitprint.training.comparators.shen import (
    ShenNetwork,
    Triplets,
    random_triplets,
    rician_channel,
    triplet_loss,
)
from emitprint.training.loop import Job, Run


def built(objective, dimensions=64, width=256):
    """On the tiny encoder, for three devices."""
    three, options = enrolment(range(3)), find_recipe(f"medae:encoder=tiny,dimensions={dimensions}")[1]
    job = Job("test", three.frames, three.labels, options, 0)
    return objective(Run(job, replace(Intake.suiting(three.frames), width=width), 0.2))


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def loss_on(objective, features, label):
    objective.network.encoder = torch.nn.Flatten()
    return objective.loss({"samples": torch.tensor([features]), "labels": torch.tensor([label])}).item()


def test_reference_sizes():
    shrinkage = built(ShrinkageDenoising)
    assert size(shrinkage) - shrinkage.centres.numel() == 634_997
    assert size(built(ClassAutoencoding)) == 127_523


@pytest.mark.parametrize("objective", [Denoising, ShrinkageDenoising])
@pytest.mark.parametrize("width", [72, 256, 1000])
def test_both_decoders_rebuild_any_width(objective, width):
    assert built(objective, width=width).decoder(torch.ones(2, 64)).shape == (2, 2, width)


def test_shrinkage_subtracts_a_share_of_the_mean_magnitude():
    shrinkage = Shrinkage(4)
    for parameter in shrinkage.parameters():
        torch.nn.init.zeros_(parameter)  # a gate of one half
    maps = torch.tensor([4.0, -3, 1, 0]).expand(1, 4, 1, 4)
    assert shrinkage(maps)[0, 0, 0].tolist() == [3, -2, 0, 0]


def test_opensvdd_loss():
    objective = built(ReciprocalPoints, dimensions=2)
    objective.network.head.points.data = torch.tensor([[-1.0, 0], [1, 0], [0, 1]])
    logits, radius = np.array([2 + 1, 0 - 1, 1 - 0]), np.log(2)
    expected = np.log(np.exp(logits).sum()) - 3 + 0.1 * (3 - radius) + 1e-4 * radius
    assert loss_on(objective, [1.0, 0], 0) == pytest.approx(expected, abs=1e-5)


def test_hyperrsi_takes_its_margin_from_the_true_class_in_training_alone():
    objective = built(CosineMargin, dimensions=2)
    objective.network.head.directions.data = torch.tensor([[2.0, 0], [0, 5], [-1, 0]])
    expected = np.log(np.exp([8 * 0.4, 8 * 0.8, 8 * -0.6]).sum()) - 8 * 0.4
    assert loss_on(objective, [3.0, 4], 0) == pytest.approx(expected, abs=1e-5)
    assert objective.network(torch.tensor([[3.0, 4]]))["logits"][0].tolist() == pytest.approx(
        [4.8, 6.4, -4.8]
    )


def test_ossei_divergence_equals_pytorchs_and_its_weights_ramp():
    autoencoder, features = Autoencoder(8).eval(), torch.linspace(0, 3, 16).reshape(2, 8)
    mean, log_variance = autoencoder.encoder(features).chunk(2, dim=1)
    latent, standard = (
        torch.distributions.Normal(mean, (log_variance / 2).exp()),
        torch.distributions.Normal(0, 1),
    )
    error = (autoencoder.decoder(mean) - features).square().mean(dim=1)
    expected = torch.stack([error, torch.distributions.kl_divergence(latent, standard).sum(dim=1)], dim=1)
    torch.testing.assert_close(autoencoder(features), expected)

    objective = built(ClassAutoencoding)
    for epoch, weights in ((0, (0.1, 0.005)), (5, (0.55, 0.2525)), (10, (1, 0.5))):
        objective.begin_epoch(epoch, 11, None)
        assert (objective.contrast, objective.beta) == pytest.approx(weights)


def test_shens_network_has_the_published_shape():
    network = ShenNetwork("paper", 512, Intake(1e6, "lora", 8192, transform="spectrogram"))
    assert (network.dense.in_features, network.dense.out_features) == (25 * 15 * 64, 512)
    convolutions = [(1, 32, 49), *[(32, 32, 9)] * 4, (32, 64, 9), (32, 64, 1), *[(64, 64, 9)] * 3]
    assert size(network.trunk) == sum((inputs * taps + 1) * outputs for inputs, outputs, taps in convolutions)


def test_triplets_pair_two_packets_of_one_device_with_one_of_another():
    labels = np.array([2, 0, 2, 2, 3, 0, 2])
    anchor, positive, negative = random_triplets(labels, 3000, np.random.default_rng(0))
    assert (labels[anchor] == labels[positive]).all()
    assert (labels[anchor] != labels[negative]).all()
    assert ((anchor == positive) == (labels[anchor] == 3)).all()
    assert np.bincount(labels[anchor])[[0, 2, 3]] == pytest.approx([1000] * 3, rel=0.1)

    points = torch.tensor([[[0.0], [0]], [[1], [0.1]], [[0.5], [1]]])
    assert triplet_loss(*points).item() == pytest.approx((1 - 0.25 + 0.1 + 0) / 2)


def test_shen_slows_after_ten_epochs_without_a_gain():
    factors = [
        Triplets.rate_factor(None, 0, 0, merits) for merits in ([1] * 10, [1] * 11, [1] * 11 + [2] * 11)
    ]
    assert factors == pytest.approx([1, 0.2, 0.04])


def test_the_channel_keeps_power_and_alignment_and_spreads_the_delay():
    pulses = np.zeros((4000, 64), np.complex64)
    pulses[:, 3] = 1
    powers = np.mean(np.abs(rician_channel(pulses, 20e6, np.random.default_rng(0))) ** 2, axis=0)
    spreads = np.linspace(10, 300, 1000) / 50  # in samples
    assert powers.sum() == pytest.approx(1, rel=0.03)
    assert powers[:3].max() < 1e-10
    assert powers[3] == pytest.approx(np.mean(1 - np.exp(-1 / spreads)), rel=0.05)


def test_gcd_loss():
    """Twins are alike, and the three samples orthogonal; the last has no label."""
    itself, supervised = np.log(np.e + 4) - 1, np.log(np.exp(1 / 0.07) + 2) - 1 / 0.07 / 3
    projections = torch.eye(3).repeat(2, 1)
    loss = mixed_contrastive_loss(projections, torch.tensor([0, 0, -1] * 2))
    assert loss.item() == pytest.approx(0.65 * itself + 0.35 * supervised, rel=1e-5)
    assert mixed_contrastive_loss(projections, torch.full((6,), -1)).item() == pytest.approx(0.65 * itself)


def test_openncd_partners():
    angles = torch.tensor([0, 2, 0.1, 1.9, 3])
    embeddings = torch.stack([angles.cos(), angles.sin()], dim=1)
    assert partners(embeddings, torch.tensor([0, 0, 1, -1, -1])).tolist() == [1, 0, 2, 1, 1]


def test_openncd_loss():
    chances = torch.tensor([[0.5, 0.25, 0.25], [0.2, 0.2, 0.6]])
    prototype = -np.log(0.1 + 0.05 + 0.15)
    group = -(0.4 * np.log(0.75) + 0.6 * np.log(0.25) + 0.75 * np.log(0.4) + 0.25 * np.log(0.6)) / 2
    prior = 0.5 * np.log(0.5 / 0.25) + 0.25 * np.log(0.25 / 0.5)
    for labels, classes in ((None, 0), (torch.tensor([-1]), 0), (torch.tensor([1]), -np.log(0.25))):
        loss = openncd_loss(chances, torch.tensor([0]), torch.tensor([0, 0, 1]), labels)
        assert loss.item() == pytest.approx(prototype + group + 10 * prior + classes, rel=1e-5)


def test_affinity_is_the_overlap_over_the_smaller_set():
    affinity = affinities(np.array([[0, 1], [0, 1], [0, 2], [1, 4]]))
    assert affinity[0].tolist() == pytest.approx([0, 2 / 3, 1, 0, 0])


def test_prototypes_are_grouped_by_device_with_known_classes_first():
    rng = np.random.default_rng(0)
    owners, senders = np.arange(5).repeat(6), np.array([3, 1, 4, 0, 2]).repeat(40)
    prototypes, embeddings = (
        np.eye(8)[rows] + rng.normal(0, 0.05, (len(rows), 8)) for rows in (owners, senders)
    )
    prototypes[0] = -1 + np.eye(8)[0]  # favoured by nothing
    prototypes /= np.linalg.norm(prototypes, axis=1, keepdims=True)
    groups = regrouped(prototypes, embeddings, np.arange(3).repeat(40), np.array([30, 2]), 0).reshape(5, 6)
    assert (groups == groups[:, :1]).all()
    assert groups[[3, 1, 4], 0].tolist() == [0, 1, 2]
    assert sorted(groups[[0, 2], 0]) == [3, 4]
    assert regrouped(prototypes, embeddings, np.arange(8).repeat(25), np.array([2]), 0) is None
