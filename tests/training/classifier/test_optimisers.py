import pytest
import torch

from styleaugmix.models.backbones import build_backbone
from styleaugmix.models.settings import ClassifierSettings
from styleaugmix.training.classifier.muon import Muon
from styleaugmix.training.classifier.optimisers import build_optimisers, rate_share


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
    settings = ClassifierSettings(**options)
    model = build_backbone(settings.backbone, 2, (32, 32), False)
    owned = [id(p) for o in build_optimisers(model, settings).values() for g in o.param_groups for p in g["params"]]
    assert sorted(owned) == sorted(map(id, model.parameters()))


def test_the_rate_warms_up_and_decays_except_under_wilds():
    shares = [rate_share(ClassifierSettings(steps=1000), step) for step in (0, 49, 100, 549, 999)]
    assert shares == pytest.approx([0.005, 0.495, 1, 0.5, 0], abs=1e-3)
    assert rate_share(ClassifierSettings(protocol="wilds"), 0) == 1
