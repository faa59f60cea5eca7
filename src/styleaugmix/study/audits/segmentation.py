"""Examines a segmentation model: how well its masks of restained copies agree with its masks of the originals."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...core.errors import InputError
from .examiner import Findings, level_of
from .results import SegmentationAudit, SegmentationStyleResult

_VERDICTS = {
    "good": "Stain hardly changes this model's masks.",
    "fair": "Stain changes this model's masks somewhat.",
    "poor": "This model's masks lean heavily on stain.",
}
_ONE_ANSWER = "This model gives every pixel the same class, whatever its stain."
_CHANGED_COLOUR = (255, 214, 0)  # no stain is yellow


class SegmentationExaminer:
    template = "audit-segmentation.html"

    def __init__(self, model: Callable[[Tensor], Tensor], stated_classes: Sequence[str] | None, outputs: int) -> None:
        self._model = model
        self._names = tuple(map(str, stated_classes or range(max(2, outputs))))
        if len(self._names) != max(2, outputs):
            raise InputError(f"The model has {max(2, outputs)} classes, background first. Name each in --classes.")
        self._areas: list[Tensor] = []
        self._shown = torch.empty(0)

    def observe(self, outputs: list[Tensor]) -> None:
        scanned, *restained = masks = [_masks(scores) for scores in outputs]
        kept = [torch.where(mask == scanned, mask, len(self._names)) for mask in restained]
        self._areas.append(torch.stack([self._class_areas(mask) for mask in masks + kept], 1))

    def findings(self, looks: dict[str, str]) -> Findings:
        scanned, restained, kept = torch.cat(self._areas).double().split([1, len(looks), len(looks)], 1)
        flips = 1 - kept.sum(2) / scanned.sum(2)
        both = scanned + restained
        dice, image_dice = _dice(kept.sum(0), both.sum(0)), _dice(kept, both).nanmean(2).nan_to_num(1)
        style_dice = dice.nanmean(1).nan_to_num(1)
        level = level_of((1 - style_dice.mean().item(), 0.1, 0.2))
        is_constant = bool(both.sum((0, 1)).count_nonzero() == 1)
        styles = map(SegmentationStyleResult, looks, flips.mean(0).tolist(), style_dice.tolist(), looks.values())
        by_class = zip(self._names[1:], dice.nanmean(0).tolist(), strict=True)
        result = SegmentationAudit(
            images=len(scanned),
            flip_rate=flips.mean().item(),
            dice=style_dice.mean().item(),
            class_dice={name: value for name, value in by_class if not np.isnan(value)},
            styles=sorted(styles, key=lambda style: style.dice),
            verdict=_ONE_ANSWER if is_constant else _VERDICTS[level],
        )
        columns = {
            name: each.mean(1).round(decimals=4).tolist() for name, each in [("flip_rate", flips), ("dice", image_dice)]
        }
        return Findings(result, "poor" if is_constant else level, flips.numpy(), columns)

    def illustrate(self, row: int, copy: int, image: Tensor) -> tuple[Tensor, str]:
        mask = _masks(self._model(image[None]))
        if copy == 0:  # which is asked for before the row's other copies
            self._shown = mask
            return image, "as scanned"
        changed = mask.ne(self._shown).float()
        painted = F.interpolate(changed[None], image.shape[1:])[0].bool().to(image.device)
        colour = image.new_tensor(_CHANGED_COLOUR)[:, None, None]
        return torch.where(painted, colour, image), f"{changed.mean():.0%} changed"

    def _class_areas(self, masks: Tensor) -> Tensor:
        """For each mask, the pixels of each class."""
        count = len(self._names)
        return torch.stack([mask.flatten().bincount(minlength=count)[:count] for mask in masks])


def _masks(scores: Tensor) -> Tensor:
    """From N x C x H x W logits or probabilities to classes. One channel scores the foreground."""
    if scores.shape[1] > 1:
        return scores.max(1).indices
    are_probabilities = scores.min() >= 0 and scores.max() <= 1
    return (scores[:, 0] > (0.5 if are_probabilities else 0)).long()


def _dice(kept: Tensor, both: Tensor) -> Tensor:
    """For each class but the background. It is NaN for one that neither mask has."""
    return (2 * kept / both)[..., 1:]
