"""The paper's augmentation: two warped views of each image, each restained with its own style."""

import os
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Generator, Tensor, nn

from ..core.errors import InputError
from ..core.images import Batch, unpack
from ..core.randomness import rank_generator
from ..translator.translator import Translator
from .geometry import draw_warps, warp_images, warp_masks
from .restain import Restain


class StyleAugMix(nn.Module):
    """Makes two views of an image or a batch, for `consistency_loss`.

    `translator`, `strength` and `p` are as for `Restain`. With `shared_warp` both views get one warp, so
    their pixels correspond. That is the default when masks are given, since a per-pixel loss needs it.

    >>> first, second = StyleAugMix()(torch.rand(8, 3, 96, 96))
    >>> first.shape, torch.equal(first, second)
    (torch.Size([8, 3, 96, 96]), False)
    """

    def __init__(
        self,
        translator: str | os.PathLike[str] | Translator | None = None,
        strength: float = 1.0,
        p: float = 1.0,
        shared_warp: bool | None = None,
    ) -> None:
        super().__init__()
        self.restain = Restain(translator, strength, p)
        self.shared_warp = shared_warp

    def forward(self, images: Any, masks: Any = None, *, generator: Generator | None = None) -> tuple[Any, Any]:
        """With `masks`, each view is an (images, masks) pair. Masks are laid out as the images, channels optional."""
        batch, generator = unpack(images), rank_generator(generator)
        shared = masks is not None if self.shared_warp is None else self.shared_warp
        views = []
        for view in range(2):
            if view == 0 or not shared:
                warps = draw_warps(batch.rgb, generator)
                rgb = warp_images(batch.rgb, warps)
                warped = batch._replace(alpha=None if batch.alpha is None else warp_images(batch.alpha, warps))
            restained = warped.restore(self.restain.recolour(rgb, generator))
            views.append(restained if masks is None else (restained, _warp_like(masks, batch, warps)))
        return views[0], views[1]


def _warp_like(masks: Any, batch: Batch, warps: Tensor) -> Any:
    """Warp masks, and give them back in the type that they came in."""
    count, _, height, width = batch.rgb.shape
    is_tensor = isinstance(masks, Tensor)
    given = masks.as_subclass(Tensor) if is_tensor else torch.from_numpy(np.array(masks))
    planes = given if getattr(batch.original, "ndim", 3) == 4 else given[None]
    channel_axis = 1 if is_tensor else 3
    planes = planes.unsqueeze(channel_axis) if planes.ndim == 3 else planes
    if planes.ndim != 4 or (planes := planes.movedim(channel_axis, 1)).shape[:1] + planes.shape[2:] != (
        count,
        height,
        width,
    ):
        raise InputError(
            f"Masks of shape {tuple(given.shape)} do not fit {count} images of {height}x{width}. "
            "Give each image one mask of its own height and width."
        )
    warped = warp_masks(planes, warps.to(planes.device)).movedim(1, channel_axis).reshape(given.shape)
    if is_tensor:
        return warped.as_subclass(type(masks))
    if not isinstance(masks, Image.Image):
        return warped.contiguous().numpy()
    result = masks.copy()  # keeps the mode and the palette
    result.frombytes(Image.fromarray(warped.numpy()).tobytes())
    return result
