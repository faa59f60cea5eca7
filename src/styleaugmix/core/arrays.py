"""Arithmetic on a few numbers, which NumPy does in a quarter of PyTorch's time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

Array = Any  # a tensor or a NumPy array


def quickest(*tensors: Tensor) -> tuple[Any, list[Array]]:
    """NumPy and its views of the tensors, unless they need PyTorch. Use only what both libraries spell alike."""
    if torch.compiler.is_compiling() or not all(
        each.is_cpu and each.dtype == torch.float32 and not each.requires_grad for each in tensors
    ):
        return torch, list(tensors)
    return np, [each.numpy() for each in tensors]


def logistic(array: Array) -> Array:
    return array.sigmoid() if isinstance(array, Tensor) else 0.5 + 0.5 * np.tanh(0.5 * array)


def as_tensor(array: Array) -> Tensor:
    return array if isinstance(array, Tensor) else torch.from_numpy(array)
