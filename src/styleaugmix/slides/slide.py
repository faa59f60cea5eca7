"""What every slide reader offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError

SLIDE_SUFFIXES = frozenset(
    {".svs", ".tif", ".tiff", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".dcm", ".avs"}
)
MAX_SLIDE_SIDE_PX = 1_000_000


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float
    block_px: int
    """The side of the blocks in which it is stored."""


class Slide(ABC):
    """Messages about a slide do not name it: the caller knows which one it asked for."""

    def __init__(self, levels: list[Level], mpp: float | None) -> None:
        if max(levels[0].width, levels[0].height) > MAX_SLIDE_SIDE_PX:
            raise InputError(f"It is over the limit of {MAX_SLIDE_SIDE_PX:,} px a side.")
        self.levels = levels
        """From the finest to the coarsest."""
        # Image editors write 72 or 96 dots an inch whatever the scale, and no microscope is that coarse.
        self.mpp = mpp if mpp and 0.01 <= mpp <= 80 else None

    @abstractmethod
    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        """A region as uint8 RGB, in that level's own pixels. Unscanned areas are white."""

    @abstractmethod
    def close(self) -> None: ...


def damaged_tile(cause: object) -> InputError:
    return InputError(f"It has a damaged tile ({cause}). Copy or scan it again.")
