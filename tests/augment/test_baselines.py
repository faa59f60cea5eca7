import numpy as np
import pytest
import torch

from styleaugmix.augment import baselines
from styleaugmix.augment.macenko import macenko, macenko_reference
from styleaugmix.augment.randaugment import randaugment
from styleaugmix.augment.reinhard import reinhard, reinhard_reference
from styleaugmix.core.images import as_batch
from styleaugmix.datasets.synthetic import HOSPITALS, synthetic_patch
from styleaugmix.translator.colours import colour_statistics


@pytest.mark.parametrize("white", [255, 1])
def test_he_jitter_follows_the_published_formula(patches, batch, white):
    stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
    alpha, beta = np.array([1.04, 0.97, 1.01]), np.array([0.03, -0.05, 0.02])
    concentrations = -np.log(patches[0] / 255 * white + 1e-6) @ np.linalg.inv(stains)
    expected = np.clip((np.exp(-(alpha * concentrations + beta) @ stains) - 1e-6) * 255 / white, 0, 255)
    result = baselines.change_stains(batch[:1], torch.tensor(alpha[None]), torch.tensor(beta[None]), white)
    assert np.abs(result[0].permute(1, 2, 0).numpy() - expected).max() <= 0.51


def test_he_jitter_without_spread_changes_nothing(batch):
    assert torch.equal(baselines.he_jitter(batch, 0), batch)


def test_grayscale_is_luma():
    assert (
        baselines.grayscale(torch.tensor([200, 100, 50], dtype=torch.uint8).view(1, 3, 1, 1)).flatten().tolist()
        == [124] * 3
    )


def test_colour_stats_takes_on_the_mean_and_covariance():
    source, target = 0.4 + 0.2 * torch.rand(2, 1, 3, 32, 32)
    target = target * torch.tensor([1.2, 0.6, 1]).view(3, 1, 1) + 0.3 * target[:, :1] - 0.1
    result = baselines.match_colour_statistics(source, colour_statistics(target))[0].flatten(1)
    assert torch.allclose(result.mean(1), target[0].flatten(1).mean(1), atol=1e-5)
    assert torch.allclose(result.cov(), target[0].flatten(1).cov(), atol=1e-5)


def test_randaugment_always_cuts_out_at_most_half_the_side(batch):
    result = randaugment(batch.repeat(8, 1, 1, 1))
    cut = (result == torch.tensor([125, 123, 114]).view(3, 1, 1)).all(1).sum((1, 2))
    assert cut.min() >= 1 and 30 * 30 < cut.max() <= 49 * 49


@pytest.mark.parametrize("name", ["reinhard", "macenko"])
def test_the_classical_normalisers_agree_with_torchstain(patches, name):
    import torchstain

    source = patches[1, :64, :64]
    reference = synthetic_patch(HOSPITALS["violet"], True, np.random.default_rng(0), 64)
    theirs = getattr(torchstain.normalizers, f"{name.title()}Normalizer")(backend="numpy")
    theirs.fit(reference)
    expected = theirs.normalize(source)
    expected = expected[0] if name == "macenko" else expected
    measure, move = {"reinhard": (reinhard_reference, reinhard), "macenko": (macenko_reference, macenko)}[name]
    result = move(as_batch([source]), measure(as_batch([reference])))[0].permute(1, 2, 0).numpy()
    assert np.abs(result.astype(int) - expected).mean() < 1.5 < 15 < np.abs(source.astype(int) - expected).mean()


def test_macenko_leaves_glass_alone_and_does_not_let_it_spoil_its_batch(batch):
    reference, with_glass = macenko_reference(batch), batch.clone()
    with_glass[0], with_glass[1] = 240, 0
    result = macenko(with_glass, reference)
    assert torch.equal(result[:2], with_glass[:2]) and torch.equal(result[2:], macenko(batch, reference)[2:])


def test_a_cutout_at_the_top_left_keeps_its_size(batch, monkeypatch):
    monkeypatch.setattr(torch, "rand", lambda *shape: torch.tensor([[1, 0.5, 0, 0]]))  # 24 px at the corner
    cut = (randaugment(batch[:1], 0)[0] == torch.tensor([125, 123, 114]).view(3, 1, 1)).all(0)
    assert cut[:24, :24].all() and cut.sum() <= 25 * 25
