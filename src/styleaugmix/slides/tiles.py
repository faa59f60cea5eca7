"""From a wanted spacing and size to a slide's level, and from that level's pixels to tiles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..data.decoding import resize
from ..data.profiles import to_srgb
from ..data.spacing import scaled_side
from .settings import SpacingSettings
from .slide import Slide

# A level this much coarser than asked still serves: 0.2527 µm/px, four times over, is 1.011.
SPACING_SLACK = 1.1
_MAX_SPAN_PX = 8192


def slide_spacing(slide: Slide, settings: SpacingSettings, wanted: float | None) -> float:
    """The microns per pixel of level 0, if that is fine enough for tiles of the `wanted` spacing."""
    mpp = settings.of(slide.mpp)
    if mpp is None:
        raise InputError("It states no spacing. Pass --source-mpp with its microns per pixel.")
    if wanted and mpp > wanted * SPACING_SLACK:
        raise InputError(
            f"It is too coarse: {mpp:.3g} µm/px, where {wanted:g} is needed. Use a finer scan, or a coarser spacing. "
            "If the slide states its spacing wrongly, pass --override-mpp."
        )
    return mpp


@dataclass(frozen=True)
class TileCutter:
    """Cuts tiles of one size and spacing from one slide."""

    slide: Slide
    level: int
    span: tuple[int, int]
    """The width and height of a tile in that level's pixels."""
    size: tuple[int, int]
    """The width and height that it is scaled to."""

    @classmethod
    def at(cls, slide: Slide, downsample: float, size: tuple[int, int]) -> "TileCutter":
        """For tiles whose pixel is `downsample` pixels of level 0, from the coarsest level that serves."""
        level = slide.coarsest_level(downsample * SPACING_SLACK)
        scale = downsample / slide.levels[level].downsample
        whole = max(1, round(scale))
        width, height = (scaled_side(side * whole, scale / whole) for side in size)
        if (longer := max(width, height)) > _MAX_SPAN_PX:
            raise InputError(
                f"A tile would span {longer:,} px of it, over the limit of {_MAX_SPAN_PX:,}. Lower --mpp or --size."
            )
        return cls(slide, level, (width, height), size)

    @property
    def level_downsample(self) -> float:
        return self.slide.levels[self.level].downsample

    def spacing(self, slide_mpp: float) -> float:
        """The tiles' true microns per pixel."""
        return round(slide_mpp * self.level_downsample * self.span[0] / self.size[0], 4)

    def cut(self, corners: np.ndarray) -> np.ndarray:
        """The tiles at N x 2 corners of level 0, which lie close together, as uint8 NHWC."""
        places = np.rint(corners / self.level_downsample).astype(np.int64)
        first = places.min(0)
        region = self.slide.read_stored(self.level, *first.tolist(), *(places.max(0) - first + self.span).tolist())
        (wide, tall), (width, height) = self.span, self.size
        tiles = np.stack([region[y : y + tall, x : x + wide] for x, y in places - first])
        if (shrink := wide // width) > 1 and self.span == (shrink * width, shrink * height):
            # Averaging is how a slide's own levels are made, and takes a tenth of the time of resampling.
            tiles = _as_one_image(tiles, lambda image: image.reduce(shrink))
        elif self.span != self.size:
            tiles = np.stack([resize(tile, height, width) for tile in tiles])
        profile = self.slide.profile
        return _as_one_image(tiles, lambda image: to_srgb(image, profile)) if profile else tiles


def _as_one_image(tiles: np.ndarray, change: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    column = np.array(change(Image.fromarray(tiles.reshape(-1, *tiles.shape[2:]))))
    return column.reshape(len(tiles), -1, *column.shape[1:])
