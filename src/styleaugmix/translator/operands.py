"""Running the compact preset's tiny networks on NumPy arrays as well as on tensors.

For one image they are sixty operations on a few numbers each, so the cost is all overhead, and NumPy's is a
third of PyTorch's. The networks are therefore written once, in the operations that the two libraries share.
"""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Array = Any  # a tensor or a NumPy array

# Larger products would wake NumPy's own threads, which then compete with PyTorch's.
_MOST_NUMPY_ROWS = 8


def library(array: Array) -> Any:
    return torch if isinstance(array, Tensor) else np


def linear(weights: dict[str, Array], name: str, inputs: Array) -> Array:
    return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def relu(values: Array) -> Array:
    return values.relu() if isinstance(values, Tensor) else np.maximum(values, 0)


class DualModule(nn.Module):
    """A module whose weights can be read as either kind of array."""

    _views: tuple[int, dict[str, np.ndarray]] = (0, {})

    def suits_numpy(self, inputs: Tensor) -> bool:
        if torch.compiler.is_compiling():
            return False
        weight = self._witness()
        needs_torch = weight.requires_grad or inputs.requires_grad or not (weight.is_cpu and inputs.is_cpu)
        return not needs_torch and inputs.shape[0] <= _MOST_NUMPY_ROWS and weight.dtype == inputs.dtype == torch.float32

    def weights_like(self, array: Array) -> dict[str, Array]:
        if isinstance(array, Tensor):
            return dict(chain(self.named_parameters(), self.named_buffers()))
        # Views share the weights' memory, so they go stale only when the weights move.
        if self._views[0] != (address := self._witness().data_ptr()):
            self._views = address, {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        return self._views[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}

    def _witness(self) -> Tensor:
        """One weight, which stands for all. Attribute look-ups on modules would cost more than the arithmetic."""
        return next(iter(self._modules.values()))._parameters["weight"]  # type: ignore[union-attr, return-value]
