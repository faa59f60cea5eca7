import pytest
import torch

import styleaugmix as sam
from styleaugmix.training.classifier.muon import Muon
from styleaugmix.training.classifier.protocols import PROTOCOLS


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_muon_steps_about_equally_far_along_strong_and_weak_directions(precision, layout):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(8, 36), full_matrices=False)
    weight = torch.nn.Parameter(torch.ones(8, 4, 3, 3).contiguous(memory_format=layout))
    weight.grad = (left * torch.logspace(0, 1.3, 8) @ right).view(8, 4, 3, 3).contiguous(memory_format=layout)
    Muon([weight], 0.1, 2.0, precision).step()
    moved = left.T @ (0.8 - weight.detach()).flatten(1) @ right.T / 0.1
    assert 0.6 < moved.diag().min() <= moved.diag().max() < 1.3
    assert torch.allclose(moved, moved.diag().diag(), atol=0.1)


def test_muon_remembers_earlier_gradients_and_stands_still_without_any():
    weight = torch.nn.Parameter(torch.zeros(1, 2, 1, 1))
    optimiser = Muon([weight], 1.0, 0.0, torch.float32)
    for gradient, direction in [((0, 0), (0, 0)), ((1, 0), (1, 0)), ((0, 1), (0.081, 0.19))]:
        before, weight.grad = weight.detach().clone(), torch.tensor(gradient).float().view(1, 2, 1, 1)
        optimiser.step()
        moved, expected = (before - weight.detach()).flatten(), torch.tensor(direction).float()
        assert torch.allclose(*(torch.nn.functional.normalize(v, dim=0) for v in (moved, expected)), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"protocol": "wilds"}, {"backbone": "resnet10t"}])
def test_every_weight_has_exactly_one_optimiser(options):
    settings = sam.ClassifierSettings(**options)
    model = sam.Classifier(sam.RunDescription(settings, ("a", "b")))
    optimisers = PROTOCOLS[settings.protocol].optimisers(model, settings)
    owned = [id(p) for o in optimisers.values() for g in o.param_groups for p in g["params"]]
    assert sorted(owned) == sorted(map(id, model.parameters()))


def test_the_rate_warms_up_and_decays_except_under_wilds():
    shares = [PROTOCOLS["standard"].rate_share(progress) for progress in (0.0005, 0.05, 0.1, 0.55, 1)]
    assert shares == pytest.approx([0.005, 0.5, 1, 0.5, 0])
    assert PROTOCOLS["wilds"].rate_share(0) == 1
