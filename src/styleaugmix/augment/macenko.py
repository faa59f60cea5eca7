"""Macenko's normalising (Macenko et al. 2009): unmix each image's two stains, and mix them as a reference does."""

import math

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.images import from_unit, to_unit
from ..translator.colours import principal_axes

_LIGHT = 240.0
_LEAST_DENSITY, _OUTLIER_SHARE = 0.15, 0.01  # the paper's beta and alpha
_FEWEST_TISSUE_PIXELS, _MOST_PIXELS = 16, 4096
_LEAST_ANGLE = 0.01


def macenko_reference(images: Tensor) -> Tensor:
    """The median stains of NCHW images, as eight numbers: two colours, then the two strongest concentrations."""
    stains, strongest, usable = _estimate(_density(images))
    if not usable.any():
        raise InputError("Macenko's method finds no stained tissue in the training images. Choose another method.")
    return torch.cat([stains.flatten(1), strongest.flatten(1)], 1)[usable].median(0).values


def macenko(images: Tensor, reference: Tensor) -> Tensor:
    """An image with too little tissue to show two stains stays as it is."""
    density = _density(images)
    stains, strongest, usable = _estimate(density)
    wanted_stains, wanted_strongest = reference.to(density).split([6, 2])
    remixing = wanted_stains.view(3, 2) @ (wanted_strongest[:, None] / strongest * torch.linalg.pinv(stains))
    normalised = from_unit((-remixing @ density).exp().view(images.shape) * (_LIGHT / 255), images.dtype)
    return torch.where(usable[:, None, None, None], normalised, images)


def _density(images: Tensor) -> Tensor:
    return -((to_unit(images).flatten(2) * 255 + 1) / _LIGHT).log()


def _estimate(density: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each image's stains as the columns of Nx3x2, their strongest concentrations, and whether these are sound."""
    density = density[:, :, :: math.ceil(density.shape[2] / _MOST_PIXELS) | 1]
    tissue = density.amin(1, keepdim=True) >= _LEAST_DENSITY
    count = tissue.sum(2, keepdim=True)
    centred = (density - (density * tissue).sum(2, keepdim=True) / count.clamp(min=1)) * tissue
    plane = principal_axes(centred @ centred.mT)[1][:, :, 1:]
    plane = plane * torch.where(plane.sum(1, keepdim=True) < 0, -1, 1)

    # The stains are the two extreme directions of the tissue in that plane.
    across, along = (plane.mT @ density).unbind(1)
    angles = torch.where(tissue[:, 0], across.atan2(along), torch.nan)
    extremes = angles.nanquantile(angles.new_tensor([_OUTLIER_SHARE, 1 - _OUTLIER_SHARE]), 1).T.nan_to_num()
    stains = plane @ torch.stack([extremes.sin(), extremes.cos()], 1)
    stains = torch.where(stains[:, :1, :1] > stains[:, :1, 1:], stains, stains.flip(2))  # haematoxylin absorbs more red

    strongest = (torch.linalg.pinv(stains) @ density).quantile(1 - _OUTLIER_SHARE, 2, keepdim=True)
    distinct = extremes[:, 1] - extremes[:, 0] > _LEAST_ANGLE
    usable = (count.flatten() >= _FEWEST_TISSUE_PIXELS) & distinct & (strongest.amin((1, 2)) > 0)
    return stains, strongest, usable
