"""RandAugment (Cubuk et al. 2020) as the WILDS baselines have it: every strength is uniform over its range."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from torch import Tensor

from ..core.images import as_batch

Operation = Callable[[Image.Image, float], Image.Image]  # the number is uniform in 0 to 1


def _enhance(enhancer: Any) -> Operation:
    return lambda image, u: enhancer(image).enhance(0.05 + 0.9 * u)


def _affine(matrix: Callable[[float, int, int], tuple[float, ...]]) -> Operation:
    return lambda image, u: image.transform(image.size, Image.Transform.AFFINE, matrix(0.6 * u - 0.3, *image.size))


_OPERATIONS: tuple[Operation, ...] = (
    lambda image, u: image,
    lambda image, u: ImageOps.autocontrast(image),
    lambda image, u: ImageOps.equalize(image),
    *map(_enhance, (ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness)),
    lambda image, u: ImageOps.posterize(image, int(4 + 4 * u)),
    lambda image, u: ImageOps.solarize(image, int(256 * u)),
    lambda image, u: image.rotate(60 * u - 30),
    _affine(lambda shear, width, height: (1, shear, 0, 0, 1, 0)),
    _affine(lambda shear, width, height: (1, 0, 0, shear, 1, 0)),
    _affine(lambda shift, width, height: (1, 0, shift * width, 0, 1, 0)),
    _affine(lambda shift, width, height: (1, 0, 0, 0, 1, shift * height)),
)


def randaugment(images: Tensor, operations: float = 2) -> Tensor:
    """A flip, that many random operations (rounded), then cutout, on uint8 NCHW images."""
    draws = torch.rand(len(images), 4 + 2 * round(operations)).tolist()
    arrays = images.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    return as_batch([_augment(array, *draw) for array, draw in zip(arrays, draws, strict=True)]).to(images.device)


def _augment(pixels: np.ndarray, flip: float, side: float, x: float, y: float, *draws: float) -> np.ndarray:
    image = Image.fromarray(pixels)
    image = ImageOps.mirror(image) if flip < 0.5 else image
    for choice, strength in zip(draws[::2], draws[1::2], strict=True):
        image = _OPERATIONS[int(choice * len(_OPERATIONS))](image, strength)
    side *= image.width / 2
    # As in WILDS, a square that would cross the top or the left edge moves inward, and keeps its size.
    left, top = max(0, x * image.width - side / 2), max(0, y * image.height - side / 2)
    ImageDraw.Draw(image).rectangle((left, top, left + side, top + side), (125, 123, 114))
    return np.asarray(image)
