"""The curves of a training: kept in its checkpoint, written as a table and a plot, and sent to a tracker."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError, listing
from ..core.files import atomic
from .csv_files import write_csv

HISTORY_FILE, PLOT_FILE = "history.csv", "history.png"
_TRACKERS = ("tensorboard", "wandb")
_CURVES = ("loss", "validation")


class History:
    def __init__(self, saved: Tensor | None = None, tracker: Any = None) -> None:
        self._rows: dict[int, list[float]] = {
            int(step): rest for step, *rest in ([] if saved is None else saved.tolist())
        }
        self._tracker = tracker

    def add(self, step: int, curve: str, value: float) -> None:
        self._rows.setdefault(step, [math.nan] * len(_CURVES))[_CURVES.index(curve)] = round(value, 6)
        if self._tracker:
            self._tracker.log({curve: value}, step=step)

    def as_tensor(self) -> Tensor:
        return torch.tensor([[step, *values] for step, values in self._rows.items()], dtype=torch.float64)

    def write_table(self, folder: Path) -> None:
        rows = ([step, *("" if math.isnan(v) else v for v in values)] for step, values in self._rows.items())
        write_csv(folder / HISTORY_FILE, ["step", *_CURVES], rows)

    def write_plot(self, folder: Path) -> None:
        from matplotlib.figure import Figure

        steps, *columns = self.as_tensor().numpy().T
        curves = {name: values for name, values in zip(_CURVES, columns, strict=True) if not np.isnan(values).all()}
        figure = Figure((4.5 * len(curves), 3))
        figure.subplots_adjust(left=0.15 / len(curves), right=0.96, bottom=0.16, top=0.9)
        for axes, (name, values) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
            known = ~np.isnan(values)
            axes.plot(steps[known], values[known], marker="o" if known.sum() < 30 else "", color="#8e2f8e")
            axes.set(title=name, xlabel="step")
        with atomic(folder / PLOT_FILE) as partial:
            figure.savefig(partial, format="png", dpi=100)


def tracker_class(name: str) -> Any:
    """One of accelerate's trackers."""
    from accelerate import tracking

    if name not in _TRACKERS:
        raise InputError(f"There is no tracker {name!r}. Choose from {listing(_TRACKERS)}.")
    if name not in map(str, tracking.get_available_trackers()):
        raise InputError(f"--log-with {name} needs the package {name}. Install it.")
    return tracking.LOGGER_TYPE_TO_CLASS[name]


@contextmanager
def tracking(name: str | None, folder: Path) -> Iterator[Any]:
    if name is None:
        yield None
        return
    kind = tracker_class(name)
    tracker = (
        kind(name, folder) if kind.requires_logging_directory else kind("styleaugmix", name=folder.name, dir=folder)
    )
    tracker.start()
    try:
        yield tracker
    finally:
        tracker.finish()
