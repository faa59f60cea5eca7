"""The compact generator on an NVIDIA GPU, where two kernels stand for some four hundred tensor operations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .cuda_code import Code, PixelAt, fill
from .density import brightness_of
from .pixel_map import restaining
from .stains import SUMS, samples_of, summands_of, tallied


def tally_of(images: Tensor) -> Tensor:
    """`stains.tally_of` for NCHW images of uint8, uint16 or float32."""
    samples = samples_of(images)
    summands = torch.empty(samples.shape[0], *samples.shape[2:], 1 + SUMS, device=images.device, dtype=torch.float32)
    fill(summands.permute(0, 3, 1, 2), _summands, samples)
    # A GPU adds in any order. In double precision that leaves no trace, so a seed repeats.
    return tallied(summands.double()).float()


def restain(images: Tensor, recipes: Tensor) -> Tensor:
    """Restain NCHW images, keeping their dtype and memory layout."""
    return fill(torch.empty_like(images), _restained, images, recipes)


def _summands(pixel_at: PixelAt, numbers: list[Code]) -> Sequence[Code]:
    return summands_of(pixel_at(0, 0))


def _restained(pixel_at: PixelAt, recipe: list[Code]) -> Sequence[Code]:
    return restaining(recipe)(pixel_at(0, 0), lambda down, right: brightness_of(pixel_at(down, right)))
