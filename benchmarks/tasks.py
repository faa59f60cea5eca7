"""The six tasks: train at some hospitals, and test at the others.

Defaults are chosen on each task's development rows. Its test rows, which are of other slides, choose nothing.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import styleaugmix as sam
from styleaugmix.data.values import Category

HAMAMATSU = ("utrecht-hamamatsu-s360", "utrecht-hamamatsu-xr")


@dataclass(frozen=True)
class Task:
    name: str
    folder: str
    hospitals: tuple[str, ...]
    """Where it trains."""
    crop: int
    reverse: str | None = None
    """The task that trains at this one's target."""
    in_stains_open: bool = False
    """Whether the shipped translator, and an encoder tuned on its data, have seen these images."""

    def table(self, data: Path, scored: str) -> sam.Table:
        """The training rows, with the other hospitals' `development` or `test` rows as its test split."""
        table = sam.read_table(data / self.folder)
        at_home, is_test = np.isin(table.columns["domain"].texts(), self.hospitals), _test_rows(table)
        # Where a task has a reverse, its own test rows stay out of training, to score the ceiling on.
        train = at_home & ~is_test if self.reverse else at_home
        test = ~at_home & (is_test if scored == "test" else ~is_test)
        return table.with_column("split", Category(train.astype(np.int32), ("test", "train")))[train | test]


def translator_without(names, data: Path, out: Path) -> Path:
    """A translator trained as the shipped one was, but on no image whose path holds any of `names`."""
    if not (out / "translator.json").exists():
        stains = sam.read_table(data / "stains-open")
        kept = [not any(name in stains.name(row) for name in names) for row in range(len(stains))]
        sam.train_translator(stains[np.array(kept)], out, plausible_only=True)
    return out


def _test_rows(table):
    if "split" in table.columns:
        return table.columns["split"].equals("val")
    groups = table.columns["patient" if "patient" in table.columns else "slide"]
    share = 3 if "patient" in table.columns else 2
    return np.array([zlib.crc32(name.encode()) % share == 1 for name in groups.names])[groups.codes]


TASKS = {
    task.name: task
    for task in (
        Task("pcam-radboud", "pcam", ("radboud",), 64, "pcam-utrecht"),
        Task("pcam-utrecht", "pcam", ("utrecht",), 64, "pcam-radboud"),
        Task("mitoses-tupac", "mitoses", ("tupac-1-aperio",), 64),
        Task("mitoses-hamamatsu", "mitoses", HAMAMATSU, 64),
        Task("cells-indivumed", "brca-cells", ("indivumed",), 48, "cells-christiana", in_stains_open=True),
        Task("cells-christiana", "brca-cells", ("christiana",), 48, "cells-indivumed", in_stains_open=True),
    )
}
