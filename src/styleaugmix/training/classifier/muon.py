"""Muon (Jordan et al. 2024), for convolutions.

PyTorch's takes only matrices, and always works in bfloat16, which is very slow on a CPU that lacks it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ROUNDS = 4
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315


def orthogonalise(matrix: Tensor) -> Tensor:
    """Move a wide matrix's singular values to about 1 and keep its singular vectors, by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), matrix, beta=_LINEAR)
    return matrix


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with a step as long in the gradient's weak directions as in its strong ones."""

    def __init__(self, weights: Iterable[nn.Parameter], rate: float, decay: float, precision: torch.dtype) -> None:
        super().__init__(weights, {"lr": rate, "weight_decay": decay})
        self._precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
                direction = orthogonalise(ahead.flatten(1).to(self._precision)).view(weight.shape)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])
