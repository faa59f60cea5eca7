"""From a classifier and images to class scores."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..augment.restain import Restain
from ..core.errors import InputError
from ..data.columns import Columns
from ..data.sources.reading import Data, read_table
from ..data.values import Category
from ..models.classifier import TRANSLATOR_FOLDER, Classifier
from ..models.metrics import all_metrics
from ..models.scoring import probabilities_of
from ..runtime.csv_files import write_csv
from ..runtime.hardware import best_device, place

MAX_VIEWS = 256
_MOST_GROUPS = 50


def predict(
    run: str | os.PathLike[str] | Classifier,
    data: Data,
    out: str | os.PathLike[str] | None = None,
    *,
    views: int = 0,
    columns: Columns | None = None,
) -> pa.Table:
    """One row for every image of `data`, in order, with its `prediction` and a `score_<class>` for each class.

    With `views`, logits are averaged over the image and that many restained copies. `out` is a CSV to write.
    """
    if not 0 <= views <= MAX_VIEWS:
        raise InputError(f"--views must lie in 0 to {MAX_VIEWS}, not {views}.")
    if out is not None:
        _check_replaceable(Path(out))
    classifier, table = Classifier.load(run), read_table(data, columns)
    restain = None
    if not isinstance(run, Classifier):
        place(classifier, best_device())
    if views:
        own = None if isinstance(run, Classifier) else Path(run, TRANSLATOR_FOLDER)
        restain = Restain(own if own and own.is_dir() else None).to(classifier.mean.device)
    probabilities = probabilities_of(classifier, table, restain, views, show=True)
    classes = classifier.description.classes
    known = [role for role in ("domain", "patient", "slide", "split", "label") if role in table.columns]
    result = pa.table(
        {
            "image": [table.name(row) for row in range(len(table))],
            **{role: table.columns[role].texts() for role in known},
            "prediction": pa.array(classes).take(probabilities.argmax(1)),
            **{f"score_{name}": probabilities[:, n].astype(float).round(6) for n, name in enumerate(classes)},
        }
    )
    if out is not None:
        rows = (row for batch in result.to_batches(65536) for row in zip(*batch.to_pydict().values(), strict=True))
        write_csv(Path(out), result.column_names, rows)
    return result


def scores_by_group(predictions: pa.Table) -> dict[str, dict[str, float]]:
    """The metrics of `predict`'s labelled rows, for each domain and split."""
    names = [name for name in predictions.column_names if name.startswith("score_")]
    table = {
        role: Category.of(predictions[role])
        for role in ("label", "domain", "split")
        if role in predictions.column_names
    }
    if "label" not in table:
        return {}
    labels = table.pop("label").positions_in([name.removeprefix("score_") for name in names])
    probabilities = np.stack([predictions[name].to_numpy() for name in names], 1)
    groups = np.array(
        [" ".join(parts) for parts in zip(*(c.texts() for c in table.values()), strict=True)] or ["all"] * len(labels)
    )
    masks = {str(group): (groups == group) & (labels >= 0) for group in np.unique(groups[labels >= 0])[:_MOST_GROUPS]}
    return {group: all_metrics(labels[mask], probabilities[mask]) for group, mask in masks.items()}


def _check_replaceable(out: Path) -> None:
    """Earlier predictions may be replaced. Anything else there might be the user's data."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give a CSV file as --out.")
    if out.exists():
        with out.open("rb") as file:
            header = file.readline(65536)
        if header and b",prediction,score_" not in header.replace(b'"', b""):
            raise InputError(f"{out} exists, and does not hold earlier predictions. Choose another --out.")
