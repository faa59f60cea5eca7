"""Examines a classifier: which answers change, and what that costs each class."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError, listing
from ...data.table import Table
from ...models.labels import class_numbers
from .examiner import Findings, level_of
from .results import Audit, ClassResult, StyleResult

_VERDICTS = {
    "good": "Stain hardly changes this model's answers.",
    "fair": "Stain changes some of this model's answers.",
    "poor": "This model leans heavily on stain.",
}
_ONE_ANSWER = "This model gives every image the same answer, whatever its stain."


class ClassifierExaminer:
    template = "audit-classifier.html"

    def __init__(self, table: Table, stated_classes: Sequence[str] | None, outputs: int) -> None:
        self._names = _class_names(stated_classes, table, outputs)
        self._labels = class_numbers(table, self._names)
        self._answers: list[np.ndarray] = []
        self._shifts: list[np.ndarray] = []

    def observe(self, outputs: list[Tensor]) -> None:
        probabilities = torch.stack([_probabilities(scores) for scores in outputs], 1)
        self._answers += list(probabilities.argmax(2).numpy())
        self._shifts += list(((probabilities[:, 1:] - probabilities[:, :1]).abs().sum(2) / 2).numpy())

    def findings(self, looks: dict[str, str]) -> Findings:
        answers, shifts, labels = np.stack(self._answers), np.stack(self._shifts), self._labels
        flips = answers[:, 1:] != answers[:, :1]
        right = answers == labels[:, None]
        recalls = {self._names[label]: right[labels == label].mean(0) for label in np.unique(labels[labels >= 0])}
        accuracy, balanced = _means(right[labels >= 0], len(looks)), _means(list(recalls.values()), len(looks))
        classes = [
            ClassResult(
                name, int((labels == self._names.index(name)).sum()), *map(float, [r[0], r[1:].mean(), r[1:].min()])
            )
            for name, r in recalls.items()
        ]
        # A rare class can be lost while few answers change.
        lost_recall = max((each.recall - each.restained_recall for each in classes), default=0)
        level = level_of((flips.mean(), 0.03, 0.1), (lost_recall, 0.05, 0.15))
        is_constant = len(answers) > 1 and len(classes) != 1 and (answers == answers[0, 0]).all()
        styles = map(StyleResult, looks, flips.mean(0).tolist(), accuracy[2:], balanced[2:], looks.values())
        result = Audit(
            images=len(answers),
            flip_rate=float(flips.mean()),
            images_flipped=float(flips.any(1).mean()),
            accuracy=accuracy[0],
            restained_accuracy=accuracy[1],
            styles=sorted(styles, key=lambda style: -style.flip_rate),
            balanced_accuracy=balanced[0],
            restained_balanced_accuracy=balanced[1],
            classes=classes,
            verdict=_ONE_ANSWER if is_constant else _VERDICTS[level],
        )
        columns = {
            "answer": [self._names[answer] for answer in answers[:, 0]],
            "flip_rate": flips.mean(1).round(4).tolist(),
            "score_shift": shifts.mean(1, dtype=float).round(4).tolist(),
        }
        # A changed answer outranks any shift of the scores.
        harm = flips + shifts / len(looks)
        return Findings(result, "poor" if is_constant else level, harm, columns)

    def illustrate(self, row: int, copy: int, image: Tensor) -> tuple[Tensor, str]:
        return image, self._names[self._answers[row][copy]]


def _means(rows: np.ndarray | list[np.ndarray], styles: int) -> list[float] | list[None]:
    """The mean as scanned, then over all styles, then in each. Without rows, each is None."""
    if not len(rows):
        return [None] * (2 + styles)
    scanned, *restained = np.mean(rows, 0).tolist()
    return [scanned, float(np.mean(restained)), *restained]


def _probabilities(scores: Tensor) -> Tensor:
    already = scores.min() >= 0 and torch.allclose(scores.sum(1), torch.ones(()), atol=1e-2)
    return scores if already else scores.softmax(1)


def _class_names(stated: Sequence[str] | None, table: Table, outputs: int) -> tuple[str, ...]:
    """As stated; or else numbers, where the labels are those; or else the labels in sorted order."""
    labels, numbers = table.values("label"), tuple(map(str, range(outputs)))
    names = tuple(map(str, stated)) if stated else numbers if set(labels) <= set(numbers) else labels
    if len(names) != outputs or (labels and (class_numbers(table, names) < 0)[table.columns["label"].codes >= 0].any()):
        raise InputError(
            f"The model's {outputs} classes ({listing(stated or numbers)}) do not match the labels "
            f"({listing(labels)}). Name its outputs in order with --classes or, if they are features, add "
            "--kind encoder."
        )
    return names
