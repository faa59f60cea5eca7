"""The colour augmentations that restaining is compared with. Each takes and returns NCHW images."""

import torch
from torch import Tensor

from ..core.images import from_unit, to_unit
from ..translator.colours import colour_statistics

# The optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001).
_STAINS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]], dtype=torch.float64)
_LUMA = torch.tensor([0.299, 0.587, 0.114])
_EPSILON = 1e-6


def he_jitter(images: Tensor, sigma: float, white: float = 255.0) -> Tensor:
    """Scale and shift each stain's concentration at random (Tellez et al. 2018).

    The logarithm is taken of pixels in 0 to `white`. At 255, as in the WILDS baselines, scaling tints the
    glass too, so one sigma is much stronger than at 1.
    """
    scales, shifts = sigma * (2 * torch.rand(2, len(images), 3) - 1)
    return change_stains(images, 1 + scales, shifts, white)


def change_stains(images: Tensor, scales: Tensor, shifts: Tensor, white: float = 255.0) -> Tensor:
    mixing = (_STAINS.inverse() * scales[:, None]) @ _STAINS
    logs = (to_unit(images) * white + _EPSILON).log()
    changed = _mix_channels(logs, mixing, -shifts[:, None].double() @ _STAINS).exp()
    return from_unit((changed - _EPSILON) / white, images.dtype)


def grayscale(images: Tensor, strength: float = 1.0) -> Tensor:
    """Remove the share `strength` of the colour."""
    pixels = to_unit(images)
    luma = (pixels * _LUMA.to(pixels.device)[:, None, None]).sum(1, keepdim=True)
    return from_unit(pixels + (luma - pixels) * strength, images.dtype)


def match_colour_statistics(images: Tensor, targets: Tensor, strength: float = 1.0) -> Tensor:
    """Move each image's colour mean and covariance to those of a random row of `targets`."""
    wanted = targets[torch.randint(len(targets), (len(images),))].to(images.device)
    present = colour_statistics(images)
    mixing = torch.linalg.solve(present[:, 1:], wanted[:, 1:])
    pixels = to_unit(images)
    matched = _mix_channels(pixels, mixing, wanted[:, :1] - present[:, :1] @ mixing)
    return from_unit(pixels.lerp(matched, strength), images.dtype)


def _mix_channels(images: Tensor, mixing: Tensor, offsets: Tensor) -> Tensor:
    """`pixel @ mixing + offset`, with each image's own 3x3 matrix and 1x3 offset."""
    return torch.baddbmm(offsets.to(images).mT, mixing.to(images).mT, images.flatten(2)).view(images.shape)
