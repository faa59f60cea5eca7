"""The table that `predict` gives, and the scores that can honestly be taken from it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..core.errors import listing
from ..data.identities import distinct_ids
from ..data.table import Table
from ..data.values import Category
from ..models.metrics import all_metrics

_DESCRIBING = ("domain", "patient", "slide", "split", "label")
_MARKS = ("", "patient", "slide", "image")
_MOST_GROUPS = 50


def prediction_table(
    table: Table, classes: Sequence[str], probabilities: np.ndarray, marks: np.ndarray | None, by: str | None = None
) -> pa.Table:
    """A row for each image, or for each slide or patient. `marks` is what `Seen.marks` gave."""
    known = {role: table.columns[role] for role in _DESCRIBING if role in table.columns}
    columns: dict[str, object]
    if by is None:
        columns = {"image": [table.name(row) for row in range(len(table))]}
        columns |= {role: column.texts() for role, column in known.items()}
        columns |= {axis: _positions(table.numbers[axis]) for axis in "xy" if axis in table.numbers}
    else:
        groups = distinct_ids(table, by).codes
        order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
        starts = np.cumsum(counts) - counts
        columns = {role: _agreed(column, order, starts).texts() for role, column in known.items()}
        columns["images"] = counts
        probabilities = np.add.reduceat(probabilities[order].astype(float), starts) / counts[:, None]
        if marks is not None:
            closeness = np.select([marks == mark for mark in _MARKS], range(len(_MARKS)))
            marks = np.array(_MARKS)[np.maximum.reduceat(closeness[order], starts)]
    if marks is not None:
        columns["trained_on"] = marks.tolist()
    columns["prediction"] = pa.array(classes).take(probabilities.argmax(1))
    return pa.table(columns | {f"score_{c}": probabilities[:, n].astype(float).round(6) for n, c in enumerate(classes)})


def scores_by_group(predictions: pa.Table) -> dict[str, dict[str, float]]:
    """For each domain and split, the metrics of the rows that have a label that the model knows and are new to it."""
    if "label" not in predictions.column_names:
        return {}
    classes = _classes(predictions)
    labels = Category.of(predictions["label"], "label").positions_in(classes)
    probabilities = np.stack([predictions[f"score_{name}"].to_numpy() for name in classes], 1)
    places = [predictions[role].to_pylist() for role in ("domain", "split") if role in predictions.column_names]
    groups = np.array([" ".join(parts).strip() for parts in zip(*places, strict=True)] or [""] * len(labels))
    scored = (labels >= 0) & ~_trained_on(predictions)
    if len(np.unique(groups[scored])) > _MOST_GROUPS:
        groups[:] = ""
    scores = {}
    for group in np.unique(groups[scored]):
        rows = scored & (members := groups == group)
        share = f"{rows.sum():,} of {members.sum():,}" if rows.sum() < members.sum() else f"{rows.sum():,}"
        scores[f"{group or 'all'} ({share})"] = all_metrics(labels[rows], probabilities[rows])
    return scores


def unscored(predictions: pa.Table) -> list[str]:
    """Which rows `scores_by_group` leaves out, and why."""
    notes, total = [], len(predictions)
    if trained := int(_trained_on(predictions).sum()):
        notes.append(
            f"{trained:,} of {total:,} rows are of images, slides or patients that the model was trained on. "
            "They are marked in the column trained_on, and left out of the scores."
        )
    if "label" in predictions.column_names:
        labels, classes = Category.of(predictions["label"], "label"), _classes(predictions)
        unknown = np.bincount(labels.codes[(labels.codes >= 0) & (labels.positions_in(classes) < 0)])
        if unknown.any():
            named = listing(f"{labels.names[code]!r} ({count:,})" for code, count in enumerate(unknown) if count)
            notes.append(
                f"{unknown.sum():,} of {total:,} rows have a label that is unknown to the model, and are left out of "
                f"the scores: {named}. Its classes are {listing(classes)}."
            )
        if empty := int((labels.codes < 0).sum()):
            several = ", or patches with different ones" if "images" in predictions.column_names else ""
            notes.append(f"{empty:,} of {total:,} rows have no label{several}, and are left out of the scores.")
    return notes


def _agreed(column: Category, order: np.ndarray, starts: np.ndarray) -> Category:
    """Each group's value, or none where its rows differ."""
    low, high = (extreme.reduceat(column.codes[order], starts) for extreme in (np.minimum, np.maximum))
    return Category(np.where(low == high, low, -1), column.names)


def _positions(numbers: np.ndarray) -> pa.Array:
    positions = pa.array(numbers, from_pandas=True)
    return positions if np.nansum(numbers % 1) or np.nanmax(abs(numbers)) > 2**53 else positions.cast(pa.int64())


def _classes(predictions: pa.Table) -> list[str]:
    return [name.removeprefix("score_") for name in predictions.column_names if name.startswith("score_")]


def _trained_on(predictions: pa.Table) -> np.ndarray:
    if "trained_on" not in predictions.column_names:
        return np.zeros(len(predictions), bool)
    return predictions["trained_on"].to_numpy() != ""
