"""Reinhard's normalising (Reinhard et al. 2001): match each image's mean and spread in CIELAB to a reference's."""

import torch
from torch import Tensor

from ..core.images import from_unit, to_unit

# From linear sRGB to XYZ, each relative to the D65 white.
_TO_XYZ = torch.tensor([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_XYZ = _TO_XYZ / _TO_XYZ.sum(1, keepdim=True)
_TO_LAB = torch.tensor([[0.0, 116, 0], [500, -500, 0], [0, 200, -200]])  # less an offset on L, which cancels
_KNEE = 6 / 29
# A flat tile has no spread to match, and dividing by it would blow up its noise.
_LEAST_SPREAD = 0.5


def reinhard_reference(images: Tensor) -> Tensor:
    """The mean and the spread of NCHW images, each averaged over the images, as six numbers."""
    spread, mean = torch.std_mean(_to_lab(images), 2)
    return torch.cat([mean.mean(0), spread.mean(0)])


def reinhard(images: Tensor, reference: Tensor) -> Tensor:
    lab = _to_lab(images)
    wanted_mean, wanted_spread = reference.to(lab).view(2, 3, 1)
    spread, mean = torch.std_mean(lab, 2, keepdim=True)
    matched = (lab - mean) * (wanted_spread / spread.clamp(min=_LEAST_SPREAD)) + wanted_mean
    return from_unit(_from_lab(matched).view(images.shape), images.dtype)


def _to_lab(images: Tensor) -> Tensor:
    rgb = to_unit(images).flatten(2)
    xyz = _TO_XYZ.to(rgb) @ torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    return _TO_LAB.to(rgb) @ torch.where(xyz > _KNEE**3, xyz ** (1 / 3), xyz / (3 * _KNEE**2) + 4 / 29)


_FROM_LAB, _FROM_XYZ = _TO_LAB.inverse(), _TO_XYZ.inverse()


def _from_lab(lab: Tensor) -> Tensor:
    roots = _FROM_LAB.to(lab) @ lab
    linear = _FROM_XYZ.to(lab) @ torch.where(roots > _KNEE, roots**3, (roots - 4 / 29) * 3 * _KNEE**2)
    return torch.where(linear > 0.0031308, 1.055 * linear.clamp(min=0) ** (1 / 2.4) - 0.055, 12.92 * linear)
