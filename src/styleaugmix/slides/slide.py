"""What every slide reader offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..data.profiles import to_srgb
from .settings import COARSEST_MPP, FINEST_MPP

_TIFF_BASED = {".svs", ".tif", ".tiff", ".btf", ".tf8", ".qptiff", ".ndpi", ".scn", ".bif", ".avs"}
SLIDE_SUFFIXES = frozenset({*_TIFF_BASED, ".vms", ".vmu", ".mrxs", ".svslide", ".czi", ".dcm"})
MAX_SLIDE_SIDE_PX = 1_000_000


@dataclass(frozen=True)
class SlideSource:
    """A slide that has been found, and not yet opened."""

    name: str
    location: str
    """A path or a URL."""
    size: int | None = None
    """In bytes, where that is known."""
    digest: str = ""
    """What its content is known by. It is empty if the slide cannot be read, and then `fault` says why."""
    fault: str = ""
    qualifier: str = ""
    """What tells it from another slide of its name: its folder, or its id in a manifest."""


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float
    block_px: int
    """The side of the blocks in which it is stored."""


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Slide(ABC):
    """Threads may share one. Messages about a slide do not name it: the caller knows which one it asked for."""

    def __init__(
        self, levels: list[Level], mpp: float | None, profile: bytes | None = None, bounds: Box | None = None
    ) -> None:
        if max(levels[0].width, levels[0].height) > MAX_SLIDE_SIDE_PX:
            raise InputError(f"It is over the limit of {MAX_SLIDE_SIDE_PX:,} px a side.")
        self.levels = levels
        """From the finest to the coarsest."""
        self.mpp = mpp if mpp and FINEST_MPP <= mpp <= COARSEST_MPP else None
        """The spacing that it states for level 0."""
        self.profile = profile
        """The ICC profile of the stored pixels."""
        self.bounds = bounds or Box(0, 0, levels[0].width, levels[0].height)
        """The scanned area, in pixels of level 0."""

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        """A region as uint8 sRGB, in that level's own pixels. Unscanned areas are white."""
        pixels = self.read_stored(level, x, y, width, height)
        return np.asarray(to_srgb(Image.fromarray(pixels), self.profile)) if self.profile else pixels

    def coarsest_level(self, downsample: float) -> int:
        """The number of the coarsest level that is shrunk by no more than that."""
        return max(n for n, level in enumerate(self.levels) if n == 0 or level.downsample <= downsample)

    @abstractmethod
    def read_stored(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        """As `read`, before the profile is applied, which is cheaper to do once a region has been shrunk."""

    @abstractmethod
    def close(self) -> None: ...


def damaged_tile(cause: object) -> InputError:
    return InputError(f"It has a damaged tile ({cause}). Copy or scan it again.")
