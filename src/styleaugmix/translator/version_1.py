"""The `compact` networks of format version 1, whose colour map is affine in RGB with six bends."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.images import from_unit, to_unit
from ..core.tensors import load_tensors
from .architecture import LATENT_SIZE, Architecture
from .compact import ColourTrunk, hidden_size
from .compact import build_discriminator as build_discriminator
from .heads import DOMAIN_GAIN, Conditioned, SharedHead, domain_vectors, initialised
from .locations import DEFAULT_FOLDER

# The translator that was shipped then. Its generator still is, for the styles that were saved from it.
SHIPPED_CHECKSUM = "5d08e9d49583cf33b17bd41242bebe754ecef20121164308b954729716a2cd4c"
STYLE_SIZE = 16
_BENDS = 6
# The network's outputs: weights on (r, g, b, 1) for three channels and each bend, the bends' colours, and five more.
_PARTS = (4 * (3 + _BENDS), 3 * _BENDS, 5)
_BUFFERS = {"prior": [4, 4], "start": [sum(_PARTS)], "reach": [sum(_PARTS)], "bounds": [5, 4]}
_LEAST_CONTRAST = 0.04


def colour_moments(images: Tensor, step: int = 5) -> Tensor:
    """Second moments of (r, g, b, 1) over each image's tissue, Nx4x4."""
    colours = to_unit(images[:, :, ::step, ::step]).flatten(2)
    tissue = (7 - 8 * colours.amin(1, keepdim=True)).clamp(0, 1)
    colours = F.pad(colours, (0, 0, 0, 1), value=1)
    return (colours * tissue) @ colours.mT / colours.shape[2]


class Mapping(nn.Module):
    def __init__(self, hidden: int, domains: int) -> None:
        super().__init__()
        self.first = nn.Linear(LATENT_SIZE, hidden)
        self.per_domain = domain_vectors(domains, hidden)
        self.last = nn.Linear(hidden, STYLE_SIZE)

    def forward(self, latents: Tensor, domains: Tensor) -> Tensor:
        return self.last((self.first(latents) + DOMAIN_GAIN * self.per_domain[domains]).relu())


class Generator(nn.Module):
    """It is only ever loaded, or fine-tuned from weights that were, so its buffers start empty."""

    prior: Tensor
    start: Tensor
    reach: Tensor
    bounds: Tensor

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.first = nn.Linear(13 + STYLE_SIZE, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden, sum(_PARTS))
        for name, shape in _BUFFERS.items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        """Training crops in -1 to 1. They are small, so their colours are read more densely."""
        images = images * 0.5 + 0.5
        return _map(images, *self.coefficients(colour_moments(images, 2), styles)) * 2 - 1

    def restain(self, images: Tensor, styles: Tensor, strength: float, source: Tensor | None) -> Tensor:
        unit = to_unit(images)
        moments = colour_moments(unit) if source is None else source.flatten()[-16:].view(4, 4).expand(len(unit), 4, 4)
        coefficients = self.coefficients(moments.to(self.prior), styles.to(self.prior))
        return from_unit(unit.lerp(_map(unit, *(part.to(unit) for part in coefficients)), strength), images.dtype)

    def coefficients(self, moments: Tensor, styles: Tensor) -> tuple[Tensor, ...]:
        """The slopes and offsets of three channels and the bends, the bends' colours, and the glass and sharpness."""
        mean, covariance, contrast = self._source_colours(moments)
        features = torch.cat([mean[:, :, 0], covariance / contrast**2, contrast, styles], 1)
        outputs = self.start + self.reach * self.last(self.second(self.first(features).relu()).relu())
        rows, bend_colours, unbounded = outputs.split(_PARTS, 1)

        # The network speaks of (pixel - mean) / contrast.
        rows = rows.unflatten(1, (-1, 4))
        slopes = rows[:, :, :3] / contrast[:, :, None]
        offsets = rows[:, :, 3:] - slopes @ mean
        return slopes, offsets, bend_colours.unflatten(1, (-1, 3)).mT, unbounded.tanh() @ self.bounds

    def _source_colours(self, moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        moments = moments + self.prior
        moments = moments / moments[:, 3:, 3:]
        mean = moments[:, :3, 3:]
        covariance = (moments[:, :3, :3] - mean * mean.mT).flatten(1)
        return mean, covariance, (covariance[:, ::4].mean(1, keepdim=True) + _LEAST_CONTRAST**2).sqrt()


def _map(images: Tensor, slopes: Tensor, offsets: Tensor, bend_colours: Tensor, bounded: Tensor) -> Tensor:
    glass_shift, sharpness = bounded[:, :, None, None].split([3, 1], 1)
    blurred = F.avg_pool2d(F.avg_pool2d(F.pad(images, (1, 1, 1, 1), mode="replicate"), 2, 1), 2, 1)
    rows = torch.baddbmm(offsets, slopes, (images + sharpness * (images - blurred)).flatten(2))
    stained = torch.baddbmm(rows[:, :3], bend_colours, rows[:, 3:].abs()).reshape(images.shape)

    low, high = images.amin(1, keepdim=True) * 255, images.amax(1, keepdim=True) * 255
    tissue = torch.maximum((215 - low) / 50, (high - low - 8) / 28).clamp(0, 1)
    return (images + glass_shift).lerp(stained.clamp(0, 1), tissue * tissue * (3 - 2 * tissue)).clamp(0, 1)


@cache
def shipped_generator() -> Generator:
    with torch.device("meta"):
        generator = Generator(64)
    generator.load_state_dict(load_tensors(DEFAULT_FOLDER / "version-1-generator.safetensors"), assign=True)
    return generator.requires_grad_(False)


def build_generator(shape: Architecture) -> Generator:
    return Generator(hidden_size(shape))


def build_mapping(shape: Architecture, domains: int) -> Mapping:
    return Mapping(hidden_size(shape), domains)


def build_encoder(shape: Architecture, domains: int) -> Conditioned:
    trunk = ColourTrunk(hidden_size(shape))
    return initialised(Conditioned(trunk, SharedHead(trunk.features, STYLE_SIZE)))
