"""From a classifier and images to class scores."""

import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..augment.restain import Restain
from ..data.batches import Batches
from ..data.columns import Columns
from ..data.sources import Data, read_table
from ..data.table import Table
from ..data.values import Category
from ..errors import InputError
from ..jobs.csv_files import write_csv
from ..jobs.hardware import autocast, best_device, keep_freed_memory, place
from ..jobs.loop import Diverged
from ..jobs.progress import progress
from .classifier import TRANSLATOR_FOLDER, Classifier
from .metrics import all_metrics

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


def probabilities_of(
    classifier: Classifier, table: Table, restain: Restain | None = None, views: int = 0, show: bool = False
) -> np.ndarray:
    keep_freed_memory()
    generator = torch.Generator().manual_seed(0)
    result = np.empty((len(table), len(classifier.description.classes)), np.float32)
    done = 0
    with progress("Predicting", len(table), show=show) as update:
        for images in Batches(table, classifier.description.settings.size).in_order(classifier.mean.device):
            logits = fast_logits(classifier, images)
            for _ in range(views if restain else 0):
                logits += fast_logits(classifier, restain(images, generator=generator))  # type: ignore[misc]
            result[done : done + len(images)] = (logits / (1 + views)).softmax(1).cpu().numpy()
            update(done := done + len(images))
    if not np.isfinite(result).all():
        raise Diverged("The classifier's scores are not finite. Train in a new folder with a lower --learning-rate.")
    return result


def fast_logits(classifier: Classifier, images: Tensor) -> Tensor:
    precision = autocast(images.device) if classifier.description.settings.mixed_precision else nullcontext()
    with torch.no_grad(), precision:
        return classifier(images)


def _check_replaceable(out: Path) -> None:
    """Earlier predictions may be replaced. Anything else there might be the user's data."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give a CSV file as --out.")
    if out.exists():
        with out.open("rb") as file:
            header = file.readline(65536)
        if header and b",prediction,score_" not in header.replace(b'"', b""):
            raise InputError(f"{out} exists, and does not hold earlier predictions. Choose another --out.")
