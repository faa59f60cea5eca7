"""A table's labels as a classifier's class numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.errors import InputError, listing
from ..data.table import Table
from .run_description import MAX_CLASSES


def class_numbers(table: Table, classes: Sequence[str]) -> np.ndarray:
    """Each row's position in `classes`, or -1 where it has no label or an unknown one."""
    return table.columns["label"].positions_in(classes) if "label" in table.columns else np.full(len(table), -1)


def training_classes(parts: Mapping[str, Table]) -> tuple[str, ...]:
    """The classes of the training part, once every row of every part is known to have one of them."""
    classes = parts["train"].complete("label", "training").names
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"Training needs 2 to {MAX_CLASSES:,} classes, and the training rows have {len(classes):,}: "
            f"{listing(classes, 5)}. Check the label column, or name another with --label-column."
        )
    for part in parts.values():
        labels = part.complete("label", "training")
        if len(unknown := np.flatnonzero(class_numbers(part, classes) < 0)):
            raise InputError(
                f"{part.where(unknown[0])} has the label {labels.names[labels.codes[unknown[0]]]!r}, which no "
                f"training row has ({listing(classes)}). Correct it, or add training rows of that class."
            )
    return classes
