"""The paper's loss: two views are each fitted to the labels, and must agree with each other."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.errors import InputError
from ..core.settings import CONSISTENCY_WEIGHT


def consistency_loss(
    first: Tensor,
    second: Tensor,
    labels: Tensor,
    weight: float = CONSISTENCY_WEIGHT,
    *,
    class_weights: Tensor | None = None,
    ignore_index: int = -100,
    multi_label: bool | None = None,
) -> Tensor:
    """The mean cross-entropy of two views, plus `weight` times their Jensen-Shannon divergence.

    - For one of C classes, give NxC logits, and N or Nx1 class numbers.
    - For yes or no, give N or Nx1 logits, and N or Nx1 labels in 0 to 1.
    - For C labels that are each yes or no, give NxC logits, and NxC labels in 0 to 1.

    For a loss at each pixel, add HxW to both.

    Args:
        first: The logits of one view.
        second: The logits of the other.
        labels: As listed above.
        weight: The weight of the divergence.
        class_weights: A weight in the cross-entropy for each class or label. One logit takes two: for no and yes.
        ignore_index: Labels of this value count in neither term.
        multi_label: For NxC labels. True, the default, gives each logit a sigmoid of its own. False takes each row
            for the shares of classes that exclude each other, as from one-hot coding or MixUp.

    Returns:
        The loss, as a scalar in float32 or wider.

    Example:
        >>> logits = torch.zeros(4, 2)
        >>> round(consistency_loss(logits, logits, torch.tensor([0, 1, 1, 0])).item(), 4)  # ln 2
        0.6931
    """
    first, second = _checked_logits(first, second)
    labels = labels.as_subclass(Tensor)
    if labels.shape == first.shape[:1] + first.shape[2:]:
        labels = labels[:, None]
    classes = first.shape[1]
    if labels.shape not in (first.shape, (first.shape[0], 1, *first.shape[2:])) or (
        multi_label and labels.shape != first.shape
    ):
        raise InputError(
            f"Logits of shape {tuple(first.shape)} do not fit labels of shape {tuple(labels.shape)}. Give NxC logits "
            "with N class numbers or NxC labels, and add HxW to both for a loss at each pixel."
        )
    binary = classes == 1 or (labels.shape == first.shape and multi_label is not False)
    log_p, log_q = _log_probabilities(first, binary), _log_probabilities(second, binary)
    counted = labels != ignore_index
    labels = labels * counted
    _check_labels(labels, classes, numbered=labels.shape != first.shape)

    if binary:
        shares = torch.stack([1 - labels.to(log_p), labels.to(log_p)], 1)
        counted = counted[:, None]
    elif labels.shape == first.shape:
        shares, counted = labels.to(log_p), counted.all(1, keepdim=True)
    else:
        shares = torch.zeros_like(log_p).scatter_(1, labels.long(), 1)
    shares = shares * counted
    if class_weights is not None:
        shares = shares * _laid_along(class_weights.to(log_p), classes, binary, log_p.ndim)
    # A class with no share adds nothing, even where its logit is minus infinity.
    cross_entropy = _mean(torch.where(shares > 0, (log_p + log_q) * shares, 0) / -2, shares)
    return cross_entropy + weight * _mean(_divergence(log_p, log_q) * counted, counted)


def jensen_shannon(first: Tensor, second: Tensor, *, multi_label: bool = False) -> Tensor:
    """The mean Jensen-Shannon divergence between two views' answers, to add to Dice or any other loss.

    Args:
        first: The logits of one view, as N, NxC or NxCxHxW. A single logit is a yes or no.
        second: The logits of the other.
        multi_label: Give each of the C logits a sigmoid of its own, in place of one softmax.

    Returns:
        A scalar from 0, where the views agree, to ln 2.

    Example:
        >>> sure = torch.tensor([[20.0, -20.0]])
        >>> round(jensen_shannon(sure, -sure).item(), 4)
        0.6931
    """
    first, second = _checked_logits(first, second)
    binary = multi_label or first.shape[1] == 1
    divergences = _divergence(_log_probabilities(first, binary), _log_probabilities(second, binary))
    return divergences.sum() / max(1, divergences.numel())


def _checked_logits(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Both as plain tensors with a class axis."""
    if first.ndim < 1 or first.shape != second.shape:
        raise InputError(
            f"The two views' logits have the shapes {tuple(first.shape)} and {tuple(second.shape)}. Give both as NxC."
        )
    first, second = first.as_subclass(Tensor), second.as_subclass(Tensor)
    return (first[:, None], second[:, None]) if first.ndim == 1 else (first, second)


def _check_labels(labels: Tensor, classes: int, numbered: bool) -> None:
    # Reading a value would make an accelerator wait, and break a compiled graph.
    if not labels.is_cpu or torch.compiler.is_compiling():
        return
    fitting = (labels >= 0) & (labels <= (classes - 1 if numbered else 1))
    if numbered and labels.is_floating_point():
        fitting &= labels == labels.round()
    if not fitting.all():
        wanted = f"whole numbers from 0 to {classes - 1}" if numbered else "in 0 to 1"
        raise InputError(
            f"These logits need labels {wanted}, and one is {labels[~fitting][0].item():g}. "
            "Convert the labels, or pass that value as ignore_index."
        )


def _log_probabilities(logits: Tensor, binary: bool) -> Tensor:
    """With the outcomes along axis 1. Binary logits get a new one, of no and yes."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return F.logsigmoid(torch.stack([-logits, logits], 1)) if binary else F.log_softmax(logits, 1)


def _laid_along(weights: Tensor, classes: int, binary: bool, dimensions: int) -> Tensor:
    wanted, axis = (2, 1) if classes == 1 else (classes, 2 if binary else 1)
    if weights.shape != (wanted,):
        raise InputError(f"class_weights has the shape {tuple(weights.shape)}. Give {wanted} weights.")
    return weights.view(-1, *[1] * (dimensions - axis - 1))


def _divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    # A masked class has the logit minus infinity, and the floor keeps its 0 times infinity from becoming NaN.
    log_p, log_q = log_p.clamp(min=-1e4), log_q.clamp(min=-1e4)
    log_mean = torch.logaddexp(log_p, log_q) - math.log(2)
    return (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum(1, keepdim=True) / 2


def _mean(terms: Tensor, weights: Tensor) -> Tensor:
    """0, and not NaN, for a batch that is all ignored."""
    total = weights.sum()
    return terms.sum() / torch.where(total > 0, total, 1)
