import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from styleaugmix.training.translator import losses
from styleaugmix.translator import paper
from styleaugmix.translator.architecture import Architecture
from styleaugmix.translator.paper import AdaIN, PlainBlock


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("size", "expected"), [(128, (33_632_003, 20_832_576, 20_735_619)), (96, (26_574_495, 17_357_966, 17_261_009))]
)
def test_the_paper_networks_have_the_reference_sizes(size, expected):
    shape = Architecture("paper", size, 1, "per-domain")
    with torch.device("meta"):
        built = (paper.build_generator(shape), paper.build_encoder(shape, 3), paper.build_discriminator(shape, 3))
        assert tuple(map(count, built)) == expected
        assert count(paper.build_mapping(shape, 3)) == 796_672 + 3 * 820_800
        assert count(paper.build_mapping(Architecture("paper", size, 1, "embedding"), 1000)) < 2_200_000


@pytest.mark.parametrize("built_for", [96, 128])
def test_96_px_works_in_every_network(built_for):
    shape, images, domains = (
        Architecture("paper", built_for, 1 / 16, "per-domain"),
        torch.randn(2, 3, 96, 96),
        torch.tensor([2, 0]),
    )
    styles = paper.build_encoder(shape, 3)(images, domains)
    assert paper.build_generator(shape)(images, styles).shape == images.shape
    assert paper.build_discriminator(shape, 3)(images, domains).shape == (2, 1)


def test_only_the_needed_heads_run_and_each_image_gets_its_own():
    mapping, latents, domains = (
        paper.build_mapping(Architecture("paper", 64, 1 / 16, "per-domain"), 9),
        torch.randn(4, 16),
        [7, 2, 7, 0],
    )
    styles = mapping(latents, torch.tensor(domains))
    expected = [
        mapping.head.per_domain[domain](mapping.trunk(latent)) for latent, domain in zip(latents, domains, strict=True)
    ]
    assert torch.allclose(styles, torch.stack(expected), atol=1e-5)
    styles.sum().backward()
    assert [n for n, head in enumerate(mapping.head.per_domain) if head[0].weight.grad is not None] == [0, 2, 7]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_blocks_follow_their_definitions(layout):
    features, styles = torch.randn(2, 4, 8, 8).contiguous(memory_format=layout), torch.randn(2, 5)
    block, adain = PlainBlock(4, 6, normalise=True, shrink=True), AdaIN(5, 4)
    main = F.avg_pool2d(block.conv1(F.leaky_relu(F.instance_norm(features), 0.2)), 2)
    expected = block.conv2(F.leaky_relu(F.instance_norm(main), 0.2)) + F.avg_pool2d(block.shortcut(features), 2)
    assert torch.allclose(block(features), expected / math.sqrt(2), atol=1e-5)
    numbers = adain.linear(styles)[:, :, None, None]
    assert torch.allclose(
        adain(features, styles), (1 + numbers[:, :4]) * F.instance_norm(features) + numbers[:, 4:], atol=1e-5
    )


def test_adversarial_losses():
    logits = torch.tensor([0.0, math.log(3)])
    assert losses.real_loss(logits).item() == pytest.approx((math.log(2) + math.log(4 / 3)) / 2)
    assert losses.fake_loss(logits).item() == pytest.approx((math.log(2) + math.log(4)) / 2)


def test_r1_is_half_the_mean_squared_gradient():
    real = torch.tensor([[1.0, 2.0], [3.0, 0.0]], requires_grad=True)  # the gradient of x² is 2x
    assert losses.r1_penalty(real.square().sum(1), real).item() == pytest.approx((4 + 16 + 36) / 2 / 2)


def test_the_structure_loss_ignores_contrast_and_punishes_inversion():
    images = torch.randn(2, 3, 8, 8)
    assert losses.structure_loss(0.5 * images + 0.2, images).item() == pytest.approx(0, abs=1e-6)
    assert losses.structure_loss(-images, images).item() == pytest.approx(4, rel=1e-3)


def test_perceptual_features_are_normalised_relu5_3_at_stride_8():
    layers, before = [], 3
    for convolutions in (2, 2, 3, 3, 3):  # the layout of VGG16, four channels wide
        for _ in range(convolutions):
            layers += [nn.Conv2d(before, before := 4, 3, padding=1, bias=False), nn.ReLU()]
            nn.init.kaiming_normal_(layers[-2].weight)
        layers.append(nn.MaxPool2d(2))
    images = torch.rand(1, 3, 96, 96)
    expected = (images - torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)) / torch.tensor([0.229, 0.224, 0.225]).view(
        3, 1, 1
    )
    expected = F.instance_norm(nn.Sequential(*layers[:23], *layers[24:30])(expected))
    features = losses.PerceptualFeatures(nn.Sequential(*layers), "relu5_3")(images * 2 - 1)
    assert features.shape == (1, 4, 12, 12) and torch.allclose(features, expected, atol=1e-3)
