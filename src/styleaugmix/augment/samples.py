"""Finding the images in a sample: nested tuples, lists and dicts, as torchvision and MONAI pass them."""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from ..core.errors import InputError

_IMAGE_KEYS = ("image", "images", "img")
_ARRAYS = (np.ndarray, Tensor)  # asking whether one is a `Mapping` is slow


def map_images(change: Callable[[Any], Any], sample: Any) -> Any:
    """Apply `change` to images, alone or in a sample. Masks, boxes and labels pass through."""
    if not is_nested(sample):
        return sample if is_annotation(sample) else change(sample)
    leaves = list(leaves_of(sample))
    for place in image_places(sample, leaves):
        leaves[place] = change(leaves[place])
    return rebuilt(sample, iter(leaves))


def is_nested(sample: Any) -> bool:
    return not isinstance(sample, _ARRAYS) and isinstance(sample, (tuple, list, Mapping))


def leaves_of(sample: Any) -> Iterator[Any]:
    if not is_nested(sample):
        yield sample
        return
    for part in sample.values() if isinstance(sample, Mapping) else sample:
        yield from leaves_of(part)


def rebuilt(sample: Any, leaves: Iterator[Any]) -> Any:
    """A sample of the same structure and types, with other leaves."""
    if not is_nested(sample):
        return next(leaves)
    if isinstance(sample, Mapping):
        result = copy.copy(sample) if isinstance(sample, MutableMapping) else {}
        result.update({key: rebuilt(part, leaves) for key, part in sample.items()})
        return result
    parts = [rebuilt(part, leaves) for part in sample]
    return type(sample)(*parts) if hasattr(sample, "_fields") else type(sample)(parts)


def image_places(sample: Any, leaves: Sequence[Any]) -> list[int]:
    """Which leaves are images: those marked so, by their type or their key, or else the only one that could be."""
    if not is_nested(sample):
        return [0]
    named = [sample[key] for key in _IMAGE_KEYS if key in sample] if isinstance(sample, Mapping) else []
    possible = [place for place, leaf in enumerate(leaves) if _could_be_an_image(leaf)]
    by_key = [place for place in possible if any(leaves[place] is image for image in leaves_of(named))]
    by_type = [place for place in possible if is_tv(leaves[place], "Image")]
    from_pil = [place for place in possible if isinstance(leaves[place], Image.Image)]
    if marked := sorted({*by_key, *by_type}) or from_pil:
        return marked
    if len(possible) != 1:
        raise InputError(
            f"The sample holds {len(possible)} plain arrays shaped like colour images, where one is needed. "
            "Stack images into a batch, or wrap them in tv_tensors.Image and masks in tv_tensors.Mask."
        )
    return possible


def is_annotation(leaf: Any) -> bool:
    """Whether this is a mask, boxes or keypoints of torchvision."""
    return is_tv(leaf, "TVTensor") and not is_tv(leaf, "Image")


def is_tv(leaf: Any, kind: str) -> bool:
    # Such a tensor exists only once torchvision is loaded, and loading it takes a second.
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    return tv_tensors is not None and isinstance(leaf, getattr(tv_tensors, kind))


def _could_be_an_image(leaf: Any) -> bool:
    if isinstance(leaf, Image.Image):
        return len(leaf.getbands()) >= 3
    if not isinstance(leaf, Tensor | np.ndarray) or leaf.ndim not in (3, 4) or is_annotation(leaf):
        return is_tv(leaf, "Image")
    return is_tv(leaf, "Image") or leaf.shape[-3 if isinstance(leaf, Tensor) else -1] in (3, 4)
