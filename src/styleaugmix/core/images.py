"""Image types at the edges: whatever comes in becomes an NCHW tensor, and goes back as it came."""

import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .errors import InputError

Images = TypeVar("Images", Image.Image, np.ndarray, Tensor)

MAX_SIDE_PX = 20_000
WHITE = {torch.uint8: 255.0, torch.uint16: 65535.0}
NUMPY_WHITE = {torch.empty(0, dtype=dtype).numpy().dtype: white for dtype, white in WHITE.items()}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Bicubic and Lanczos resizing overshoot at edges. Normalised images, and those in 0 to 255, lie further out.
_FLOAT_SLACK = 0.25
# An accelerator is asked for the range of its first float images only.
_CHECKED_DEVICES = {"meta"}
_NUMPY_TYPES = frozenset(map(np.dtype, ("uint8", "uint16", "float16", "float32", "float64")))
_GREY = "The image is grey, so it has no stain to change. Pass the RGB original."


class Batch(NamedTuple):
    """The colour channels of the caller's images as NCHW, and what it takes to give them back."""

    rgb: Tensor
    """Transparent pixels are black here, which restaining takes for padding."""
    alpha: Tensor | None
    original: Any
    hidden: Tensor | None = None
    """The colours that transparent pixels had."""

    @property
    def on_white(self) -> Tensor:
        """The images as they look on glass, which is how a network should see them."""
        if self.alpha is None:
            return self.rgb
        return from_unit(1 - (1 - to_unit(self.rgb)) * to_unit(self.alpha), self.rgb.dtype)

    @property
    def is_batch(self) -> bool:
        return getattr(self.original, "ndim", 3) == 4

    def restore(self, rgb: Tensor) -> Any:
        """Return new colour channels, of the same dtype, in the caller's type and shape."""
        if self.alpha is not None and self.hidden is not None:
            rgb = torch.where(self.alpha == 0, self.hidden, rgb)
        pixels = rgb if self.alpha is None else torch.cat([rgb, self.alpha], 1)
        original = self.original
        if isinstance(original, Tensor):
            return in_class_of(original, pixels if self.is_batch else pixels[0])
        array = np.ascontiguousarray(pixels.numpy().transpose(0, 2, 3, 1))
        if isinstance(original, np.ndarray):
            return array if self.is_batch else array[0]
        return Image.fromarray(array[0])


def unpack(images: Any) -> Batch:
    """Check images against the contract, and view them as NCHW without copying where possible."""
    if isinstance(images, Tensor):
        _check_shape(tuple(images.shape), -3, "A tensor must be CHW or NCHW")
        if images.dtype not in WHITE and not images.is_floating_point():
            raise _wrong_dtype(images.dtype)
        pixels = images if type(images) is Tensor else images.as_subclass(Tensor)
        pixels = pixels if pixels.ndim == 4 else pixels[None]
    elif isinstance(images, np.ndarray | Image.Image):
        array = images if isinstance(images, np.ndarray) else pil_pixels(images)
        _check_shape(array.shape, -1, "A NumPy array must be HWC or NHWC")
        if array.dtype not in _NUMPY_TYPES:
            raise _wrong_dtype(array.dtype)
        if not array.flags.writeable or min(array.strides) < 0:  # torch can view neither
            array = array.copy()
        pixels = torch.from_numpy((array if array.ndim == 4 else array[None]).transpose(0, 3, 1, 2))
    else:
        raise InputError(
            f"Expected a PIL image, a NumPy array or a tensor, not {type(images).__name__}. "
            "Open files first, and stack a list of images into one batch."
        )
    rgb, alpha = (pixels, None) if pixels.shape[1] == 3 else (pixels[:, :3], pixels[:, 3:])
    if rgb.is_floating_point() and rgb.shape[0]:
        rgb = within_range(rgb)
    if alpha is None:
        return Batch(rgb, None, images)
    return Batch(torch.where(alpha == 0, rgb.new_zeros(()), rgb), alpha, images, hidden=rgb)


def in_class_of(original: Tensor, values: Tensor) -> Any:
    """New values in a tensor's own subclass, with a copy of what that carries, such as MONAI's metadata."""
    if type(original) is Tensor:
        return values
    result = values.as_subclass(type(original))
    vars(result).update(copy.deepcopy(vars(original)))
    return result


def pil_pixels(image: Image.Image) -> np.ndarray:
    """The RGB or RGBA pixels of a PIL image in any colour mode."""
    if image.mode not in ("RGB", "RGBA"):
        if image.mode != "P" and Image.getmodebase(image.mode) == "L":
            raise InputError(_GREY)
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.array(image)


def as_batch(images: list[np.ndarray]) -> Tensor:
    """HWC arrays of one size, as NCHW in channels-last memory."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def to_unit(pixels: Tensor) -> Tensor:
    """Pixels of any supported dtype as float32 in 0 to 1."""
    return pixels.float() / WHITE[pixels.dtype] if pixels.dtype in WHITE else pixels.float()


def from_unit(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    """The inverse of `to_unit`, clipped to the range of `dtype`."""
    pixels = pixels.clamp(0, 1)
    return (pixels.mul_(WHITE[dtype]).round_() if dtype in WHITE else pixels).to(dtype)


def _check_shape(shape: tuple[int, ...], channel_axis: int, rule: str) -> None:
    if len(shape) == 2 or (len(shape) in (3, 4) and shape[channel_axis] == 1):
        raise InputError(f"{_GREY} Its shape is {shape}.")
    if len(shape) not in (3, 4) or shape[channel_axis] not in (3, 4) or 0 in shape[-3:]:
        raise InputError(f"{rule}, with 3 or 4 channels, but the shape is {shape}. Reorder its axes.")
    if max(shape[-3:]) > MAX_SIDE_PX:
        raise InputError(
            f"An image of shape {shape} is over the limit of {MAX_SIDE_PX:,} px a side. "
            "Cut it into tiles, or give the slide to `styleaugmix restain`."
        )


def within_range(rgb: Tensor) -> Tensor:
    """Float NCHW images, clipped where they overshoot 0 to 1 a little, and refused where they lie further out."""
    if torch.compiler.is_exporting():
        return rgb
    # In memory order, the reduction is vectorised.
    ordered = rgb.detach() if rgb.is_contiguous() else rgb.detach().permute(0, 2, 3, 1)
    bounds = torch.aminmax(ordered)
    if torch.compiler.is_compiling() or rgb.device.type in _CHECKED_DEVICES:
        # An error would need the host to wait for the values. NaN is as hard to miss.
        return torch.where((bounds.min >= -_FLOAT_SLACK) & (bounds.max <= 1 + _FLOAT_SLACK), rgb.clamp(0, 1), torch.nan)
    low, high = (bound.item() for bound in bounds)
    if not (low >= -_FLOAT_SLACK and high <= 1 + _FLOAT_SLACK):
        if low < -_FLOAT_SLACK:
            remedy = "Pass them before they are normalised, and normalise afterwards."
        else:
            remedy = "Divide by 255, or pass uint8." if high > 1 else "Remove the NaN values."
        raise InputError(f"Float images must lie in 0 to 1, but these span {low:.3g} to {high:.3g}. {remedy}")
    if not rgb.is_cpu:
        _CHECKED_DEVICES.add(rgb.device.type)
    return rgb if low >= 0 and high <= 1 else rgb.clamp(0, 1)


def _wrong_dtype(dtype: object) -> InputError:
    return InputError(f"Images must be uint8, uint16, or floats in 0 to 1, not {dtype}. Convert them first.")
