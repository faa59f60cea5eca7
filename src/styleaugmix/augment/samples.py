"""Finding the images in a sample of a torchvision pipeline."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils import _pytree as pytree  # what torchvision itself flattens samples with

from ..core.errors import InputError


def map_images(change: Callable[[Any], Any], sample: Any) -> Any:
    """Apply `change` to the images in nested tuples, lists and dicts. Masks, boxes and labels pass through."""
    leaves, structure = pytree.tree_flatten(sample)
    images = [n for n, leaf in enumerate(leaves) if _is_marked_image(leaf)]
    if not images:
        images = [n for n, leaf in enumerate(leaves) if _is_shaped_like_an_image(leaf)]
        if len(images) != 1:
            raise InputError(
                f"The sample holds {len(images)} plain arrays shaped like colour images, where one is needed. "
                "Stack images into a batch, or wrap them in tv_tensors.Image and masks in tv_tensors.Mask."
            )
    for n in images:
        leaves[n] = change(leaves[n])
    return pytree.tree_unflatten(leaves, structure)


def is_annotation(leaf: Any) -> bool:
    """Whether this is a mask, boxes or keypoints of torchvision."""
    return _is_tv(leaf, "TVTensor") and not _is_tv(leaf, "Image")


def _is_tv(leaf: Any, kind: str) -> bool:
    # Such a tensor exists only once torchvision is loaded, and loading it takes a second.
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    return tv_tensors is not None and isinstance(leaf, getattr(tv_tensors, kind))


def _is_marked_image(leaf: Any) -> bool:
    return len(leaf.getbands()) >= 3 if isinstance(leaf, Image.Image) else _is_tv(leaf, "Image")


def _is_shaped_like_an_image(leaf: Any) -> bool:
    if not isinstance(leaf, Tensor | np.ndarray) or leaf.ndim not in (3, 4) or is_annotation(leaf):
        return False
    return leaf.shape[-3 if isinstance(leaf, Tensor) else -1] in (3, 4)
