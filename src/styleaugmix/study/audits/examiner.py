"""What an audit needs from the examiner of each kind of model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from torch import Tensor

from .results import AnyAudit

Level = Literal["good", "fair", "poor"]
LEVELS: tuple[Level, ...] = ("good", "fair", "poor")


@dataclass(frozen=True)
class Findings:
    result: AnyAudit
    level: Level
    harm: np.ndarray
    """For each image and style, how much the style disturbed the model. The report shows the largest."""
    columns: Mapping[str, Sequence[object]]
    """What images.csv says about each image, besides its name and label."""


class Examiner(Protocol):
    template: str

    def observe(self, outputs: list[Tensor]) -> None:
        """Take the model's outputs for the next images: as scanned, and then in each style."""

    def findings(self, looks: dict[str, str]) -> Findings:
        """Sum up, given each style's name and look."""

    def illustrate(self, row: int, copy: int, image: Tensor) -> tuple[Tensor, str]:
        """A CHW picture and its caption, for a row's image as scanned (copy 0) or in a style."""


def level_of(*measures: tuple[float, float, float]) -> Level:
    """The worst level among measures of harm. Each is its value, and the values where fair and poor begin."""
    return LEVELS[max(int(value >= fair) + int(value >= poor) for value, fair, poor in measures)]
