"""How far stain alone changes a model's answers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError, listing
from ..core.settings import make_settings
from ..data.batches import Batches, usual_size
from ..data.columns import Columns
from ..data.sources.reading import Data, read_table
from ..data.table import Table
from ..models.labels import class_numbers
from ..runtime.csv_files import write_csv
from ..runtime.folder import claim
from ..runtime.progress import progress
from ..training.classifier.training import TranslatorSource
from ..translator.translator import Translator
from ..translator.variety import varied_styles
from .pages import write_page
from .settings import AuditSettings
from .subjects import Model, subject_of

_SHOWN_IMAGES, _SHOWN_STYLES = 10, 6


@dataclass(frozen=True)
class StyleResult:
    name: str
    flip_rate: float
    accuracy: float | None


@dataclass(frozen=True)
class Audit:
    """Rates are in 0 to 1. Accuracies are None where the data has no labels."""

    images: int
    flip_rate: float
    """The share of restained copies whose answer differs from the original's."""
    images_flipped: float
    accuracy: float | None
    restained_accuracy: float | None
    styles: list[StyleResult]
    """Worst first."""


def audit(
    model: Model,
    data: Data,
    out: str | os.PathLike[str],
    *,
    translator: TranslatorSource = None,
    classes: Sequence[str] | None = None,
    columns: Columns | None = None,
    **options: Any,
) -> Audit:
    """Restain images in many styles, count the changed answers, and write report.html, styles.csv and images.csv.

    `model` is a run folder, an ONNX file, or a callable from float NCHW images in 0 to 1 to class scores.
    `classes` names its outputs in order. `options` are the fields of `AuditSettings`.
    """
    out, settings = Path(out), make_settings(AuditSettings, options)
    subject, restainer, table = subject_of(model), Translator.load(translator), read_table(data, columns)
    table = table[np.sort(np.random.default_rng(settings.seed).permutation(len(table))[: settings.images])]
    batches = Batches(table, (settings.size, settings.size) if settings.size else subject.size or usual_size(table))
    styles = {name: restainer.style_named(name) for name in varied_styles(restainer, settings.styles, settings.seed)}
    names = _class_names(classes or subject.classes, table, subject.probabilities(batches[[0]]).shape[1])

    def copies(images: Tensor) -> list[Tensor]:
        return [images, *(restainer(images, style) for style in styles.values())]

    job = vars(settings) | {
        "model": subject.checksum,
        "data": table.fingerprint(),
        "translator": restainer.description.checksum,
    }
    with claim(out, "audit", job), progress("Auditing", len(table)) as update:
        answer_parts, shift_parts, done = [], [], 0
        for images in batches.in_order(torch.device("cpu")):
            probabilities = torch.stack([subject.probabilities(copy) for copy in copies(images)], 1)
            answer_parts.append(probabilities.argmax(2))
            shift_parts.append((probabilities[:, 1:] - probabilities[:, :1]).abs().sum(2) / 2)
            update(done := done + len(images))
        answers, shifts = torch.cat(answer_parts).numpy(), torch.cat(shift_parts).numpy()
        result = _summarise(answers, class_numbers(table, names), list(styles))
        flip_rates = (answers[:, 1:] != answers[:, :1]).mean(1)
        labels = table.columns["label"].texts() if "label" in table.columns else [""] * len(table)

        write_csv(
            out / "styles.csv", ["style", "flip_rate", "accuracy"], (list(vars(s).values()) for s in result.styles)
        )
        rows = (
            [
                table.name(row),
                labels[row],
                names[answers[row, 0]],
                flip_rates[row].round(4),
                round(float(shifts[row].mean()), 4),
            ]
            for row in range(len(table))
        )
        write_csv(out / "images.csv", ["image", "label", "answer", "flip_rate", "score_shift"], rows)

        def pictures(row: int) -> np.ndarray:
            return torch.cat(copies(batches[[row]])).permute(0, 2, 3, 1).numpy()

        affected = []
        for row in np.lexsort((-shifts.mean(1), -flip_rates))[:_SHOWN_IMAGES].tolist():
            shown = [0, *(1 + np.argsort(-shifts[row])[:_SHOWN_STYLES])]
            views = list(zip(pictures(row)[shown], (names[answer] for answer in answers[row, shown]), strict=True))
            affected.append(
                {"name": table.name(row), "label": labels[row], "flip_rate": flip_rates[row], "views": views}
            )
        example, *examples = pictures(0)
        write_page(
            out / "report.html", "audit.html",
            audit=result, affected=affected, example=example, examples=dict(zip(styles, examples, strict=True)),
        )  # fmt: skip
    return result


def _class_names(stated: Sequence[str] | None, table: Table, outputs: int) -> tuple[str, ...]:
    """As stated; or else numbers, where the labels are those; or else the labels in sorted order."""
    labels, numbers = table.values("label"), tuple(map(str, range(outputs)))
    names = tuple(map(str, stated)) if stated else numbers if set(labels) <= set(numbers) else labels
    if len(names) != outputs or (labels and (class_numbers(table, names) < 0)[table.columns["label"].codes >= 0].any()):
        raise InputError(
            f"The model's {outputs} classes ({listing(stated or numbers)}) do not match the labels "
            f"({listing(labels)}). Name its outputs in order with --classes."
        )
    return names


def _summarise(answers: np.ndarray, labels: np.ndarray, names: list[str]) -> Audit:
    """`answers` has a row for each image: first as scanned, then under each style."""
    flips = answers[:, 1:] != answers[:, :1]
    right = (answers == labels[:, None])[labels >= 0]
    accuracies = right.mean(0).tolist() if len(right) else [None] * answers.shape[1]
    styles = map(StyleResult, names, flips.mean(0).tolist(), accuracies[1:])
    return Audit(
        images=len(answers),
        flip_rate=float(flips.mean()),
        images_flipped=float(flips.any(1).mean()),
        accuracy=accuracies[0],
        restained_accuracy=float(right[:, 1:].mean()) if len(right) else None,
        styles=sorted(styles, key=lambda style: -style.flip_rate),
    )
