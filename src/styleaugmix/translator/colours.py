"""Plain colour statistics of images."""

import torch
from torch import Tensor

from ..core.images import to_unit


def principal_axes(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """`eigh`, on the CPU, since Apple's GPUs lack it."""
    variances, axes = torch.linalg.eigh(covariances.cpu())
    return variances.to(covariances.device), axes.to(covariances.device)


def colour_statistics(images: Tensor) -> Tensor:
    """Each image's mean colour, then the symmetric square root of its covariance, as Nx4x3."""
    colours = to_unit(images).flatten(2).mT
    mean = colours.mean(1, keepdim=True)
    centred = colours - mean
    variances, axes = principal_axes(centred.mT @ centred / colours.shape[1])
    # The floor, about one grey level, keeps the root of a flat tile invertible.
    return torch.cat([mean, axes * variances.clamp(min=1e-5).sqrt()[:, None] @ axes.mT], 1)


def jitter_colours(images: Tensor, amount: float) -> Tensor:
    """Mix and scale the optical densities of images in 0 to 1 at random. White stays white."""
    count = len(images)
    mixing = torch.eye(3) + 0.12 * amount * torch.randn(count, 3, 3)
    mixing = mixing * (0.3 * amount * torch.randn(count, 1, 1) + 0.1 * amount * torch.randn(count, 3, 1)).exp()
    density = -(images.flatten(2) * 0.98 + 0.02).log()
    return (((-mixing.to(images) @ density).exp() - 0.02) / 0.98).clamp(0, 1).view(images.shape)
