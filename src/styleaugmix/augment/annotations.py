"""Masks, boxes and keypoints, which must move with their image and go back in the type that they came in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..core.errors import InputError
from ..core.images import Batch, in_class_of
from .geometry import warp_masks, warp_points
from .samples import is_tv


@dataclass(frozen=True)
class Masks:
    original: Any
    planes: Tensor
    """As NCHW, where N is 1 unless there is one mask for each image of a batch."""
    channels_last: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.planes.shape[2], self.planes.shape[3]

    def views(self, first: Tensor, second: Tensor, crop: int | None) -> tuple[Any, Any]:
        """The masks under each view's warps."""
        planes = warp_masks(self.planes, first, crop)
        other = planes.clone() if second is first else warp_masks(self.planes, second, crop)
        return self._restored(planes), self._restored(other)

    def _restored(self, planes: Tensor) -> Any:
        original = self.original
        if isinstance(original, Tensor):
            return in_class_of(original, planes.reshape(*original.shape[:-2], *planes.shape[2:]))
        shape, array = np.shape(original), planes.numpy()
        if self.channels_last:
            array = np.ascontiguousarray(np.moveaxis(array, 1, 3)).reshape(*shape[:-3], *array.shape[2:], shape[-1])
        else:
            array = array.reshape(*shape[:-2], *array.shape[2:])
        if not isinstance(original, Image.Image):
            return array
        result = original.crop((0, 0, planes.shape[3], planes.shape[2]))  # keeps the mode and the palette
        result.frombytes(Image.fromarray(array).tobytes())
        return result


@dataclass(frozen=True)
class Coordinates:
    """torchvision's boxes or keypoints."""

    original: Any

    @property
    def size(self) -> tuple[int, int]:
        return self.original.canvas_size

    def views(self, first: Tensor, second: Tensor, crop: int | None) -> tuple[Any, Any]:
        """The coordinates under each view's warp."""
        return self._warped(first, crop), self._warped(second, crop)

    def _warped(self, warps: Tensor, crop: int | None) -> Any:
        original = self.original
        values = original.as_subclass(Tensor).to(torch.promote_types(original.dtype, torch.float32))
        if is_tv(original, "KeyPoints"):  # these number pixels, where boxes lie on the lines between them
            values = warp_points(values + 0.5, warps[0], self.size, crop) - 0.5
        else:
            values = self._warped_boxes(values, warps[0], crop)
        result = in_class_of(original, (values if original.is_floating_point() else values.round()).to(original.dtype))
        result.canvas_size = (crop, crop) if crop else self.size
        return result

    def _warped_boxes(self, boxes: Tensor, warp: Tensor, crop: int | None) -> Tensor:
        from torchvision.transforms.v2.functional import clamp_bounding_boxes, convert_bounding_box_format
        from torchvision.tv_tensors import BoundingBoxFormat, is_rotated_bounding_format

        given = self.original.format
        rotated = is_rotated_bounding_format(given)
        by_corners = BoundingBoxFormat.XYXYXYXY if rotated else BoundingBoxFormat.XYXY
        corners = convert_bounding_box_format(boxes, given, by_corners).unflatten(-1, (4 if rotated else 2, 2))
        corners = warp_points(corners, warp, self.size, crop)
        if not rotated:
            corners = corners.sort(-2).values
        elif warp[0, 0] * warp[1, 1] < warp[0, 1] * warp[1, 0]:  # a mirror reverses the order of the corners
            corners = corners.flip(-2)
        canvas = (crop, crop) if crop else self.size
        clamped = clamp_bounding_boxes(corners.flatten(-2), by_corners, canvas, self.original.clamping_mode)
        return convert_bounding_box_format(clamped, by_corners, given)


def annotation_of(leaf: Any, images: Batch) -> Masks | Coordinates | None:
    """What a leaf beside `images` is, or None for a label or anything else that has no place in the image."""
    if is_tv(leaf, "BoundingBoxes") or is_tv(leaf, "KeyPoints"):
        return Coordinates(leaf)
    if not isinstance(leaf, Tensor | np.ndarray | Image.Image) or getattr(leaf, "ndim", 2) < 2:
        return None
    count, _, height, width = images.rgb.shape
    given = leaf.as_subclass(Tensor) if isinstance(leaf, Tensor) else torch.from_numpy(np.array(leaf))
    if is_tv(leaf, "Mask"):
        planes = given if images.is_batch and given.ndim > 2 and len(given) == count else given[None]
        return Masks(leaf, planes.reshape(len(planes), planes.shape[1:-2].numel(), *planes.shape[-2:]))
    planes = given if images.is_batch else given[None]
    channels_last = planes.ndim == 4 and not isinstance(leaf, Tensor)
    planes = planes[:, None] if planes.ndim == 3 else planes.movedim(3, 1) if channels_last else planes
    if planes.ndim == 4 and (planes.shape[0], *planes.shape[2:]) == (count, height, width):
        return Masks(leaf, planes, channels_last)
    if images.is_batch and given.ndim == 2 and len(given) == count and given.shape != (height, width):
        return None  # a row of labels for each image
    raise InputError(
        f"An array of shape {tuple(given.shape)} does not fit {count} images of {height}x{width}, so it cannot be "
        "warped with them. Give each image one mask of its own height and width, and wrap boxes in "
        "tv_tensors.BoundingBoxes and points in tv_tensors.KeyPoints."
    )
