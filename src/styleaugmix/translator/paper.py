"""The `paper` preset: StarGAN v2's residual networks (Choi et al. 2020), in their non-face variant."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.images import from_unit, to_unit
from .architecture import LATENT_SIZE, Architecture
from .heads import Conditioned, EmbeddingHead, PerDomainHeads, ProjectionHead, SharedHead, initialised

# Restaining takes this many pixels at a time, which bounds its memory.
_PIXELS_AT_ONCE = 1 << 19


def _act(features: Tensor) -> Tensor:
    return F.leaky_relu(features, 0.2)


class InstanceNorm(nn.GroupNorm):
    """One group for each channel, which unlike `InstanceNorm2d` keeps channels-last memory."""

    def __init__(self, channels: int, affine: bool = True) -> None:
        super().__init__(channels, channels, affine=affine)

    def forward(self, features: Tensor) -> Tensor:
        if not features.is_cpu or torch.compiler.is_compiling() or features.is_contiguous():
            return super().forward(features)
        # For channels-last memory on a CPU, batch norm of one image at a time is some twenty times faster.
        images = features.split(1)
        return torch.cat([F.batch_norm(image, None, None, self.weight, self.bias, training=True) for image in images])


def _shortcut(before: int, after: int) -> nn.Module:
    return nn.Identity() if before == after else nn.Conv2d(before, after, 1, bias=False)


def _stage_widths(size: int, width: float, stages: int) -> list[int]:
    return [max(2, round(min(16384 // size << stage, 512) * width)) for stage in range(stages + 1)]


class PlainBlock(nn.Module):
    def __init__(self, before: int, after: int, normalise: bool, shrink: bool) -> None:
        super().__init__()
        self.norm1, self.norm2 = (InstanceNorm(before) if normalise else nn.Identity() for _ in range(2))
        self.conv1 = nn.Conv2d(before, before, 3, padding=1)
        self.conv2 = nn.Conv2d(before, after, 3, padding=1)
        self.shortcut = _shortcut(before, after)
        self.pool = nn.AvgPool2d(2, ceil_mode=True) if shrink else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        main = self.pool(self.conv1(_act(self.norm1(features))))
        # Pooling commutes with the 1x1 shortcut, and is four times cheaper done first.
        return (self.conv2(_act(self.norm2(main))) + self.shortcut(self.pool(features))) * math.sqrt(0.5)


class AdaIN(nn.Module):
    def __init__(self, style_size: int, channels: int) -> None:
        super().__init__()
        self.norm = InstanceNorm(channels, affine=False)
        self.linear = nn.Linear(style_size, 2 * channels)

    def forward(self, features: Tensor, styles: Tensor) -> Tensor:
        scale, shift = self.linear(styles)[:, :, None, None].chunk(2, 1)
        return self.norm(features) * (1 + scale) + shift


class StyledBlock(nn.Module):
    def __init__(self, before: int, after: int, style_size: int, grow: bool) -> None:
        super().__init__()
        self.norm1, self.norm2 = AdaIN(style_size, before), AdaIN(style_size, after)
        self.conv1 = nn.Conv2d(before, after, 3, padding=1)
        self.conv2 = nn.Conv2d(after, after, 3, padding=1)
        self.shortcut = _shortcut(before, after)
        self.upsample = nn.Upsample(scale_factor=2) if grow else nn.Identity()

    def forward(self, features: Tensor, styles: Tensor) -> Tensor:
        main = self.conv1(self.upsample(_act(self.norm1(features, styles))))
        main = self.conv2(_act(self.norm2(main, styles)))
        return (main + self.upsample(self.shortcut(features))) * math.sqrt(0.5)


class PaperGenerator(nn.Module):
    def __init__(self, size: int, width: float, style_size: int) -> None:
        super().__init__()
        widths = _stage_widths(size, width, int(math.log2(size)) - 4)
        deepest = widths[-1]
        self.multiple = 2 ** (len(widths) - 1)
        self.encode = nn.Sequential(
            nn.Conv2d(3, widths[0], 3, padding=1),
            *(PlainBlock(before, after, normalise=True, shrink=True) for before, after in pairwise(widths)),
            *(PlainBlock(deepest, deepest, normalise=True, shrink=False) for _ in range(2)),
        )
        self.styled = nn.ModuleList(
            [StyledBlock(deepest, deepest, style_size, grow=False) for _ in range(2)]
            + [StyledBlock(before, after, style_size, grow=True) for before, after in pairwise(widths[::-1])]
        )
        self.to_rgb = nn.Sequential(InstanceNorm(widths[0]), nn.LeakyReLU(0.2), nn.Conv2d(widths[0], 3, 1))

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        """Images in -1 to 1, of any size. The result is not clipped."""
        height, width = images.shape[2:]
        # Instance norm needs more than one pixel at the bottleneck.
        right, below = (
            torch.sym_max(2, (side + self.multiple - 1) // self.multiple) * self.multiple - side
            for side in (width, height)
        )
        features = self.encode(F.pad(images, (0, right, 0, below), mode="replicate"))
        for block in self.styled:
            features = block(features, styles)
        return self.to_rgb(features)[:, :, :height, :width].float()

    def restain(self, images: Tensor, styles: Tensor, strength: float, source: Tensor | None) -> Tensor:
        """`source` has no effect: this network normalises each image by itself."""

        def restain_part(part: Tensor, part_styles: Tensor) -> Tensor:
            before = to_unit(part.to(styles.device))
            after = (self((before * 2 - 1).to(styles.dtype), part_styles) * 0.5 + 0.5).clamp(0, 1)
            return from_unit(before.lerp(after, strength), images.dtype).to(images.device)

        if torch.compiler.is_compiling():
            return restain_part(images, styles)
        count = max(1, _PIXELS_AT_ONCE // (images.shape[2] * images.shape[3]))
        return torch.cat(list(map(restain_part, images.split(count), styles.split(count))))


class ResidualTrunk(nn.Module):
    """The body of the style encoder and of the discriminator."""

    def __init__(self, size: int, width: float) -> None:
        super().__init__()
        widths = _stage_widths(size, width, int(math.log2(size)) - 2)
        self.features = widths[-1]
        self.blocks = nn.Sequential(
            nn.Conv2d(3, widths[0], 3, padding=1),
            *(PlainBlock(before, after, normalise=False, shrink=True) for before, after in pairwise(widths)),
        )
        self.last = nn.Conv2d(self.features, self.features, 4)

    def forward(self, images: Tensor) -> Tensor:
        # The map is 4x4 only where the side is a power of two. Pooling makes 96 px, and any other size, work.
        return _act(self.last(F.adaptive_avg_pool2d(_act(self.blocks(images)), 4))).flatten(1)


def build_generator(shape: Architecture) -> PaperGenerator:
    return initialised(PaperGenerator(shape.size, shape.width, shape.style_size))


def build_mapping(shape: Architecture, domains: int) -> Conditioned:
    """From a standard normal latent and a domain to a style."""
    hidden = max(2, round(512 * shape.width))

    def layers(*sizes: int) -> list[nn.Module]:
        return [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]

    def make_head() -> nn.Module:
        return nn.Sequential(*layers(*[hidden] * 4), nn.Linear(hidden, shape.style_size))

    per_domain = shape.heads == "per-domain"
    heads = PerDomainHeads(domains, make_head) if per_domain else EmbeddingHead(domains, hidden, make_head())
    return initialised(Conditioned(nn.Sequential(*layers(LATENT_SIZE, *[hidden] * 4)), heads))


def build_encoder(shape: Architecture, domains: int) -> Conditioned:
    """From an image in -1 to 1 and its domain to its style."""
    trunk = ResidualTrunk(shape.size, shape.width)
    sizes = trunk.features, shape.style_size
    head = PerDomainHeads(domains, lambda: nn.Linear(*sizes)) if shape.heads == "per-domain" else SharedHead(*sizes)
    return initialised(Conditioned(trunk, head))


def build_discriminator(shape: Architecture, domains: int) -> Conditioned:
    """From an image in -1 to 1 and a domain to the logit that it is a real image of that domain."""
    trunk = ResidualTrunk(shape.size, shape.width)
    if shape.heads == "per-domain":
        return initialised(Conditioned(trunk, PerDomainHeads(domains, lambda: nn.Linear(trunk.features, 1))))
    return initialised(Conditioned(trunk, ProjectionHead(domains, trunk.features)))
