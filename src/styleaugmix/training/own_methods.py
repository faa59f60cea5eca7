"""A user's own transform, as a method."""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.images import as_batch, from_unit, unpack
from ..core.tensors import digest
from .methods import METHODS, Method

Transform = Callable[..., Any]

_PROBES = 16


def own_method(name: str, transform: Transform, examples: Tensor) -> Method:
    """What the transform does to `examples`, which are uint8 NCHW, tells it from another one on a rerun."""
    if not re.fullmatch(r"\w[\w.+-]{0,59}", name) or name.casefold() in METHODS:
        raise InputError(
            f"A transform cannot be called {name!r}. Give it a new name of letters, digits and hyphens, "
            "as in methods={'mine': transform}."
        )
    change = partial(_transformed, transform)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        identity = digest({"": change(examples[torch.arange(_PROBES) % len(examples)], 1)})[:16]
    return Method(name, "Your own transform", change, search=(1, 1), identity=identity)


def name_of(transform: Transform) -> str:
    return getattr(transform, "__name__", type(transform).__name__).strip("<>")


def _transformed(transform: Transform, images: Tensor, strength: float) -> Tensor:
    # One image at a time, since torchvision would give a whole batch one draw.
    with _seeded_from_torch(transform):
        if _is_albumentations(transform):
            arrays = images.permute(0, 2, 3, 1).cpu().numpy()
            results = [as_batch([transform(image=np.array(array, order="C"))["image"]]) for array in arrays]
        else:
            results = [transform(image.clone()) for image in images.split(1)]
    if any(not isinstance(result, Tensor) or result.shape != images[:1].shape for result in results):
        raise InputError(
            "A transform gets one image as a uint8 tensor of 1x3xHxW, and must return a tensor of that shape. "
            "Leave resizing and normalising out of it."
        )
    result = unpack(torch.cat(results)).rgb.detach()
    return (from_unit(result, torch.uint8) if result.is_floating_point() else result).to(images.device)


def _is_albumentations(transform: Transform) -> bool:
    return hasattr(transform, "set_random_seed")


@contextmanager
def _seeded_from_torch(transform: Transform) -> Iterator[None]:
    """Make the other generators that a transform may use follow the step's seed, so that a resumed run repeats."""
    seed = int(torch.randint(2**31, ()))
    if _is_albumentations(transform):
        transform.set_random_seed(seed)  # type: ignore[attr-defined]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
