"""The paper's warps: flips, quarter turns, shifts, and crop and resize."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from ..core.images import WHITE
from ..core.randomness import uniform

_AREA, _ASPECT, _MOST_SHIFT = (0.75, 1.0), (0.8, 1.2), 0.04


def draw_warps(images: Tensor, generator: Generator | None = None) -> Tensor:
    """For each NCHW image, a 2x3 matrix from output to input coordinates, both in -1 to 1."""
    count, _, height, width = images.shape
    draws = uniform((count, 7), generator, images.device)
    area, aspect = (
        (math.log(low) + math.log(high / low) * draws[:, n]).exp() for n, (low, high) in enumerate((_AREA, _ASPECT))
    )
    sides = torch.stack([area * aspect, area / aspect], 1).sqrt()
    shifts = (2 * draws[:, 2:4] - 1) * ((1 - sides).clamp(min=0) + 2 * _MOST_SHIFT)
    linear = torch.diag_embed(torch.where(draws[:, 4:6] < 0.5, -sides, sides))
    if height == width:  # a quarter turn would stretch any other shape
        linear = torch.where(draws[:, 6, None, None] < 0.5, linear.flip(2), linear)
    return torch.cat([linear, shifts[:, :, None]], 2)


def warp_images(images: Tensor, warps: Tensor, crop: int | None = None) -> Tensor:
    """Warp NCHW images, keeping their dtype. With `crop`, only that many central pixels a side are made."""
    grid = _grid(warps, images.shape[2], images.shape[3], crop)
    warped = F.grid_sample(images.float(), grid, "bilinear", "reflection", align_corners=False)
    warped = warped.clamp_(0, WHITE.get(images.dtype, 1))
    return (warped if images.is_floating_point() else warped.round_()).to(images.dtype)


def warp_masks(masks: Tensor, warps: Tensor) -> Tensor:
    """Warp NCHW masks of any dtype. Each pixel is a copy of its nearest source, so no new value appears."""
    count, channels, height, width = masks.shape
    grid = _grid(warps, height, width, None)
    places = torch.stack(
        torch.meshgrid(*(torch.arange(n, device=masks.device).float() for n in (height, width)), indexing="ij")
    )
    rows, columns = (
        F.grid_sample(places.expand(count, -1, -1, -1), grid, "nearest", "reflection", False).long().unbind(1)
    )
    sources = (rows * width + columns).view(count, 1, height * width).expand(-1, channels, -1)
    # `gather` lacks the wider unsigned types, so those travel as the signed type of their size.
    carrier = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}.get(masks.dtype)
    flat = masks.flatten(2)
    gathered = flat.gather(2, sources) if carrier is None else flat.view(carrier).gather(2, sources).view(masks.dtype)
    return gathered.view(masks.shape)


def centre_crop(images: Tensor, crop: int) -> Tensor:
    height, width = images.shape[2:]
    return images.narrow(2, (height - crop) // 2, crop).narrow(3, (width - crop) // 2, crop)


def _grid(warps: Tensor, height: int, width: int, crop: int | None) -> Tensor:
    def centres(side: int) -> Tensor:
        count = crop or side
        return (2 * torch.arange(count, device=warps.device) + 1 - count) / side

    # Sums of broadcast rows are several times faster than `affine_grid`, and autocast leaves them in float32.
    along_x = (warps[:, None, :, 0] * centres(width)[:, None]).flatten(1)
    along_y = warps[:, None, :, 1] * centres(height)[:, None] + warps[:, None, :, 2]
    return (along_y.repeat(1, 1, crop or width) + along_x[:, None]).unflatten(2, (crop or width, 2))
