"""The paper's classifier loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.errors import InputError

CONSISTENCY_WEIGHT = 12.0


def consistency_loss(
    first: Tensor,
    second: Tensor,
    labels: Tensor,
    weight: float = CONSISTENCY_WEIGHT,
    *,
    class_weights: Tensor | None = None,
    ignore_index: int = -100,
) -> Tensor:
    """The mean cross-entropy of two views' logits, plus `weight` times their Jensen-Shannon divergence.

    Logits are NxC with labels N, or per pixel, NxCxHxW with labels NxHxW. `class_weights` apply to the
    cross-entropy. Labels equal to `ignore_index` count in neither term.

    >>> logits = torch.zeros(4, 2)
    >>> round(consistency_loss(logits, logits, torch.tensor([0, 1, 1, 0])).item(), 4)  # ln 2
    0.6931
    """
    if first.ndim < 2 or first.shape != second.shape or labels.shape != first.shape[:1] + first.shape[2:]:
        raise InputError(
            f"Logits of shapes {tuple(first.shape)} and {tuple(second.shape)} do not fit labels of shape "
            f"{tuple(labels.shape)}. Give NxC logits with N labels, or NxCxHxW with NxHxW."
        )
    if first.shape[1] < 2 or labels.is_floating_point():
        raise InputError("The loss needs a logit for each of two or more classes, and whole-number labels.")
    labels = labels.long()
    precision = torch.promote_types(first.dtype, torch.float32)
    log_p, log_q = (F.log_softmax(logits, 1, dtype=precision) for logits in (first, second))
    counted = labels != ignore_index
    class_weights = None if class_weights is None else class_weights.to(log_p)
    mass = counted.sum() if class_weights is None else (class_weights[labels * counted] * counted).sum()
    # Dividing here, and not in `nll_loss`, gives 0 and not NaN for a batch that is all ignored.
    cross_entropy = F.nll_loss(log_p + log_q, labels, class_weights, ignore_index=ignore_index, reduction="sum")
    log_mean = torch.logaddexp(log_p, log_q) - math.log(2)
    divergence = (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum(1)
    return (
        cross_entropy / torch.where(mass > 0, mass, 1)
        + weight * (divergence * counted).sum() / counted.sum().clamp(min=1)
    ) / 2
