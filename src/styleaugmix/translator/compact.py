"""The `compact` preset: a generator that emits a colour map, and a trunk that reads colour and texture."""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.images import NUMPY_WHITE, WHITE, from_unit, to_unit
from .heads import DOMAIN_GAIN, domain_vectors
from .operands import Array, DualModule, library, linear, relu
from .pixel_map import BEND_COLOURS, BENDS, GLASS_SHIFT, UNITS, restain_pixel, soften

# Colours are read from every fifth pixel. The step is odd so as not to fall in phase with JPEG's blocks.
_SAMPLE_STEP = 5
_TYPICAL_COLOUR = (0.68, 0.5, 0.68)
_TYPICAL_CONTRAST = 0.16
# How much typical tissue is mixed into an image's colours. Without it, a blank tile would count as tissue.
_PRIOR_SHARE = 0.02
_LEAST_CONTRAST = 0.04
_MOST_GLASS_SHIFT, _MOST_GLASS_TINT = 15 / 255, 3 / 255


def colour_moments(images: Array, step: int = _SAMPLE_STEP) -> Array:
    """Second moments of (r, g, b, 1) over each image's tissue, Nx4x4. Their mean describes a whole bag."""
    xp, samples = library(images), images[:, :, ::step, ::step]
    if xp is torch:
        colours = to_unit(samples.contiguous()).flatten(2)
    else:
        colours = samples.astype(np.float32, order="C").reshape(len(images), 3, -1) / NUMPY_WHITE.get(images.dtype, 1)
    darkness = 7 - 8 * xp.minimum(xp.minimum(colours[:, :1], colours[:, 1:2]), colours[:, 2:])
    ones = xp.ones_like(darkness)
    colours = xp.concatenate([colours, ones], 1)
    return (colours * xp.minimum(relu(darkness), ones)) @ colours.mT / colours.shape[2]


class CompactMapping(DualModule):
    """From a latent and a domain to a style, with one network and a learned vector for each domain."""

    def __init__(self, latent_size: int, hidden: int, style_size: int, domains: int) -> None:
        super().__init__()
        self.first = nn.Linear(latent_size, hidden)
        self.per_domain = domain_vectors(domains, hidden)
        self.last = nn.Linear(hidden, style_size)

    def forward(self, latents: Array, domains: Array) -> Array:
        weights = self.weights_like(latents)
        hidden = linear(weights, "first", latents) + DOMAIN_GAIN * weights["per_domain"][domains]
        return linear(weights, "last", relu(hidden))


class CompactGenerator(DualModule):
    """Reads an image's colours and a style, and emits the coefficients of `pixel_map`."""

    prior: Tensor
    start: Tensor
    reach: Tensor
    bounds: Tensor

    def __init__(self, style_size: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Linear(13 + style_size, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden, GLASS_SHIFT + 5)

        typical = torch.tensor([*_TYPICAL_COLOUR, 1])
        spread = F.pad(0.9 + 0.1 * torch.eye(3), (0, 1, 0, 1)) * _TYPICAL_CONTRAST**2
        self.register_buffer("prior", _PRIOR_SHARE * (typical.outer(typical) + spread))
        # Untrained, the map takes every image to the typical colour and contrast.
        affine = torch.cat([_TYPICAL_CONTRAST * torch.eye(3), typical[:3, None]], 1)
        bends = torch.randn(UNITS, 4) * torch.tensor([0.6, 0.6, 0.6, 1])
        self.register_buffer("start", torch.cat([affine.flatten(), bends.flatten(), torch.zeros(3 * UNITS + 5)]))
        reach = torch.full((GLASS_SHIFT + 5,), 0.5)
        reach[:BENDS] = torch.tensor([0.05, 0.05, 0.05, 0.2]).repeat(3)
        reach[BEND_COLOURS:GLASS_SHIFT] = 0.02
        self.register_buffer("reach", reach)
        # Five numbers in -1 to 1 give the glass's brightness, its tint and the sharpness.
        glass = torch.cat([torch.full((1, 3), _MOST_GLASS_SHIFT), _MOST_GLASS_TINT * torch.eye(3)])
        self.register_buffer("bounds", torch.block_diag(glass, torch.ones(1, 1)))

    def coefficients(self, moments: Array, styles: Array) -> Array:
        xp, weights = library(styles), self.weights_like(styles)
        moments = moments + weights["prior"]
        moments = moments / moments[:, 3:, 3:]
        mean = moments[:, :3, 3:]
        covariance = (moments[:, :3, :3] - mean * mean.mT).reshape(-1, 9)
        variance = (covariance[:, :1] + covariance[:, 4:5] + covariance[:, 8:]) / 3 + _LEAST_CONTRAST**2
        contrast = xp.sqrt(variance)
        features = xp.concatenate([mean[:, :, 0], covariance / variance, contrast, styles], 1)
        hidden = relu(linear(weights, "second", relu(linear(weights, "first", features))))
        raw = weights["start"] + weights["reach"] * linear(weights, "last", hidden)

        # The network speaks of (pixel - mean) / contrast, which erases most of the source stain at no cost.
        rows = raw[:, :BEND_COLOURS].reshape(-1, 3 + UNITS, 4)
        slopes = rows[:, :, :3] / contrast[:, :, None]
        rows = xp.concatenate([slopes, rows[:, :, 3:] - slopes @ mean], 2).reshape(-1, BEND_COLOURS)
        bounded = xp.tanh(raw[:, GLASS_SHIFT:]) @ weights["bounds"]
        return xp.concatenate([rows, raw[:, BEND_COLOURS:GLASS_SHIFT], bounded], 1)

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        """Training crops in -1 to 1. They are small, so their colours are read more densely."""
        images = images * 0.5 + 0.5
        return _map_planes(images, self.coefficients(colour_moments(images, 2), styles), 1.0) * 2 - 1

    def restain(self, images: Tensor, styles: Tensor, strength: float, source: Tensor | None) -> Tensor:
        fused = images.is_cpu and not images.requires_grad and not torch.compiler.is_compiling()
        pixels = images.float() if images.is_floating_point() else images
        if fused and self.suits_numpy(styles) and (source is None or self.suits_numpy(source)):
            array = pixels.numpy()
            moments = colour_moments(array) if source is None else source.expand(len(array), 4, 4).numpy()
            return _map_fused(array, self.coefficients(moments, styles.numpy()), strength, images.dtype)
        moments = colour_moments(pixels) if source is None else source.expand(images.shape[0], 4, 4)
        coefficients = self.coefficients(moments.to(styles), styles).to(images.device, torch.float32)
        if fused and not coefficients.requires_grad:
            return _map_fused(pixels.numpy(), coefficients.numpy(), strength, images.dtype)
        return from_unit(_map_planes(to_unit(pixels), coefficients, strength), images.dtype)


def _map_fused(images: np.ndarray, coefficients: np.ndarray, strength: float, dtype: torch.dtype) -> Tensor:
    result = torch.from_numpy(_kernel_module().apply_map(images, coefficients, strength, WHITE.get(dtype, 1.0)))
    return result if result.dtype == dtype else result.to(dtype)


@cache
def _kernel_module() -> Any:
    """Numba is slow to import, and a GPU never needs it."""
    from . import kernel

    return kernel


def _map_planes(images: Tensor, coefficients: Tensor, strength: float) -> Tensor:
    images = images.contiguous()
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    rows = soften(padded[:, :, :-2], padded[:, :, 1:-1], padded[:, :, 2:])
    blurred = soften(rows[..., :-2], rows[..., 1:-1], rows[..., 2:])
    (r, g, b), (soft_r, soft_g, soft_b) = images.unbind(1), blurred.unbind(1)
    per_image = coefficients[:, :, None, None].unbind(1)
    return torch.stack(restain_pixel(per_image, strength, (r, g, b), (soft_r, soft_g, soft_b)), 1)


class ColourTrunk(nn.Module):
    """Pools what single pixels and their neighbours look like. It is blind to the tissue's layout."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.features = 2 * hidden
        self.per_pixel = nn.Sequential(
            nn.Linear(4, hidden // 2), nn.LeakyReLU(0.2), nn.Linear(hidden // 2, hidden // 2)
        )
        self.pooled = nn.Sequential(
            nn.Linear(hidden // 2 + 13, self.features), nn.LeakyReLU(0.2),
            nn.Linear(self.features, self.features), nn.LeakyReLU(0.2),
        )  # fmt: skip

    def forward(self, images: Tensor) -> Tensor:
        pixels = images[:, :, :-1:2, :-1:2]
        across, down = images[:, :, :-1:2, 1::2] - pixels, images[:, :, 1::2, :-1:2] - pixels
        edges = (across.abs() + down.abs()).mean(1).flatten(1).unsqueeze(2)
        colours = pixels.flatten(2).mT
        mean = colours.mean(1, keepdim=True)
        centred = colours - mean
        covariance = (centred.mT @ centred).flatten(1) / colours.shape[1]
        contrast = (covariance[:, ::4].mean(1, keepdim=True) + 1e-3).sqrt()
        learned = F.leaky_relu(self.per_pixel(2 * torch.cat([colours, edges], 2)), 0.2).mean(1)
        summary = [learned, 2 * mean.flatten(1), 4 * covariance / contrast, 4 * edges.mean(1) / contrast - 3]
        return self.pooled(torch.cat(summary, 1))
