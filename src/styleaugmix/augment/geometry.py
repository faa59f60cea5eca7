"""The paper's warps: flips, quarter turns, shifts, and crop and resize.

A warp is drawn once, as a 2x3 matrix from output to input coordinates in -1 to 1. It then serves images, masks
and points of any size. One warp may stand for a whole batch, and with twice as many warps as images, all the images are
warped twice over. With `crop`, only that central square is made.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from ..core.images import WHITE
from ..core.randomness import uniform
from ..translator.compact import kernel_pixels, suits_kernel
from ..translator.density import Value

_AREA, _ASPECT, _MOST_SHIFT = (0.75, 1.0), (0.8, 1.2), 0.04
_FEW = 16  # up to this many warps, plain Python is quicker than tensors
_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def draw_warps(
    count: int, device: torch.device, generator: Generator | None = None, *, square: bool, inside: bool = False
) -> Tensor:
    """Draw `count` warps. Only `square` images get quarter turns, which would stretch any other shape.

    Warps that stay `inside` keep angles and mirror nothing in from the edge, where an object would lack its box.
    """
    draws = uniform((count, 7), generator, device)
    if draws.is_cpu and not torch.compiler.is_compiling() and 0 < count <= _FEW:
        return torch.from_numpy(np.array([_warp(own, square, inside) for own in draws.tolist()], np.float32))
    return torch.stack([torch.stack(row, 1) for row in _warp(draws.unbind(1), square, inside)], 1)


def _warp(draws: Sequence[Value], square: bool, inside: bool) -> list[list[Value]]:
    """The matrix for seven uniform draws, which are numbers or columns of them."""
    area = _log_uniform(draws[0], *_AREA)
    aspect = 1 if inside else _log_uniform(draws[1], *_ASPECT)
    turned = draws[6] < (0.5 if square else 0)

    def along(side: Value, place: Value, flip: Value) -> list[Value]:
        room = (side < 1) * (1 - side) + (0 if inside else 2 * _MOST_SHIFT)
        scale = side - 2 * side * (flip < 0.5)
        return [scale - scale * turned, scale * turned, (2 * place - 1) * room]

    straight, swapped, shift = along((area / aspect) ** 0.5, draws[3], draws[5])
    return [along((area * aspect) ** 0.5, draws[2], draws[4]), [swapped, straight, shift]]


def for_each(warps: Tensor, count: int) -> Tensor:
    """The warps of `count` images, where one may have stood for all."""
    return warps.expand(count, -1, -1) if warps.shape[0] == 1 != count else warps


def warp_images(images: Tensor, warps: Tensor, crop: int | None = None) -> Tensor:
    """Warp NCHW images, keeping their dtype."""
    warps = for_each(warps, images.shape[0])
    if suits_kernel(images):
        warped = _on_cpu(kernel_pixels(images), warps, crop, blend=True)
        return warped if warped.dtype == images.dtype else warped.to(images.dtype)
    grid = _grid(warps.to(images.device), images.shape[2], images.shape[3], crop)
    sources = images if warps.shape[0] == images.shape[0] else torch.cat([images, images])
    warped = F.grid_sample(sources.float(), grid, "bilinear", "reflection", align_corners=False)
    warped = warped.clamp_(0, WHITE.get(images.dtype, 1))
    return (warped if images.is_floating_point() else warped.round_()).to(images.dtype)


def warp_masks(masks: Tensor, warps: Tensor, crop: int | None = None) -> Tensor:
    """Warp NCHW masks of any dtype, once each. Each pixel is a copy of its nearest source, so no new value appears."""
    # Only bits are copied, so every dtype travels as the signed one of its size, which all operations support.
    bits = masks.detach().view(_SIGNED[masks.element_size()])
    warps = for_each(warps, masks.shape[0])
    if suits_kernel(bits):
        return _on_cpu(bits.numpy(), warps, crop, blend=False).view(masks.dtype)
    _, channels, height, width = masks.shape
    grid = _grid(warps.to(masks.device), height, width, crop)
    columns, rows = _nearest_pixels(grid[..., 0], width), _nearest_pixels(grid[..., 1], height)
    sources = (rows * width + columns).flatten(1)[:, None].expand(-1, channels, -1)
    return bits.flatten(2).gather(2, sources).unflatten(2, grid.shape[1:3]).view(masks.dtype)


def warp_points(points: Tensor, warp: Tensor, size: tuple[int, int], crop: int | None = None) -> Tensor:
    """Move (x, y) points, measured from the top left corner of an image of that height and width, by one warp."""
    half = points.new_tensor(size[::-1]) / 2
    linear, shift = warp.to(points).split([2, 1], 1)
    # The linear part only swaps and scales the axes, so its inverse is its transpose with each scale inverted.
    moved = ((points / half - 1 - shift.T)[..., None] * linear).sum(-2) / linear.square().sum(0)
    return moved * half + (crop / 2 if crop else half)


def centre_crop(images: Tensor, crop: int) -> Tensor:
    height, width = images.shape[2:]
    return images.narrow(2, (height - crop) // 2, crop).narrow(3, (width - crop) // 2, crop)


def _on_cpu(images: np.ndarray, warps: Tensor, crop: int | None, blend: bool) -> Tensor:
    return torch.from_numpy(_kernel()(images, np.ascontiguousarray(warps.numpy(force=True), np.float32), crop, blend))


@cache
def _kernel() -> Any:
    from .warp_kernel import warp  # Numba is slow to import, and a GPU never needs it

    return warp


def _log_uniform(draws: Value, low: float, high: float) -> Value:
    return low * (high / low) ** draws


def _nearest_pixels(places: Tensor, side: int) -> Tensor:
    """From coordinates in about -1 to 1 to indices, mirrored at the edges as images are."""
    from_start = (places + 1).abs()
    return ((2 - (2 - from_start).abs()) * (side / 2)).long().clamp_(0, side - 1)


def _grid(warps: Tensor, height: int, width: int, crop: int | None) -> Tensor:
    def centres(side: int) -> Tensor:
        count = crop or side
        return (2 * torch.arange(count, device=warps.device) + 1 - count) / side

    # Sums of broadcast rows are several times faster than `affine_grid`, and autocast leaves them in float32.
    along_x = (warps[:, None, :, 0] * centres(width)[:, None]).flatten(1)
    along_y = warps[:, None, :, 1] * centres(height)[:, None] + warps[:, None, :, 2]
    return (along_y.repeat(1, 1, crop or width) + along_x[:, None]).unflatten(2, (crop or width, 2))
