"""An audit's files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.batches import Batches
from ...models.styles import Styles
from ...runtime.csv_files import write_csv
from ..pages import write_page
from .examiner import Examiner, Findings

_SHOWN_IMAGES, _SHOWN_STYLES = 10, 6


def write_tables(out: Path, findings: Findings, batches: Batches) -> None:
    styles, table = [asdict(style) for style in findings.result.styles], batches.table
    write_csv(out / "styles.csv", ["style", *list(styles[0])[1:]], (list(style.values()) for style in styles))
    columns = {"image": map(table.name, range(len(table))), "label": _labels(batches), **findings.columns}
    write_csv(out / "images.csv", list(columns), zip(*columns.values(), strict=True))


def write_report(
    out: Path, findings: Findings, examiner: Examiner, batches: Batches, styles: Styles, device: torch.device
) -> None:
    labels = _labels(batches)

    def affected(row: int) -> dict[str, Any]:
        copies = torch.cat(styles.copies(batches[[row]].to(device)))
        shown = [0, *(1 + np.argsort(-findings.harm[row], kind="stable")[:_SHOWN_STYLES]).tolist()]
        illustrated = (examiner.illustrate(row, copy, copies[copy]) for copy in shown)
        measures = {name: values[row] for name, values in findings.columns.items()}
        views = [(_pixels(image), caption) for image, caption in illustrated]
        return {"name": batches.table.name(row), "label": labels[row], "views": views, **measures}

    candidates = batches[batches.table.spread(16)]
    most_detailed = candidates.float().diff(dim=3).abs().mean((1, 2, 3)).argmax()
    example, *examples = (_pixels(copy[0]) for copy in styles.copies(candidates[most_detailed][None].to(device)))
    worst_rows = np.argsort(-findings.harm.mean(1), kind="stable")[:_SHOWN_IMAGES]
    write_page(
        out / "report.html",
        examiner.template,
        audit=findings.result,
        level=findings.level,
        example=example,
        examples=dict(zip(styles.names, examples, strict=True)),
        affected=[affected(row) for row in worst_rows.tolist()],
    )


def _labels(batches: Batches) -> list[str]:
    table = batches.table
    return list(table.columns["label"].texts()) if "label" in table.columns else [""] * len(table)


def _pixels(image: Tensor) -> np.ndarray:
    return image.permute(1, 2, 0).contiguous().cpu().numpy()
