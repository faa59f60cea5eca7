"""The work done for one slide, on whichever worker gets it."""

import io
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..core.seeds import derive_seed
from .opening import open_slide
from .sampling import SPACING_SLACK, level_and_span, tissue_tiles
from .settings import TilingSettings


@dataclass(frozen=True)
class SlideSource:
    name: str
    location: str
    size: int | None = None
    """In bytes, where a manifest says."""


def cut_tiles(settings: TilingSettings, source: SlideSource) -> tuple[float, dict[tuple[int, int], bytes]]:
    """The tiles' true spacing, and each as JPEG by its corner. They depend only on the slide, its name and settings."""
    with open_slide(source.location, source.size) as slide:
        mpp = slide.mpp or settings.source_mpp
        if mpp is None:
            raise InputError("It states no spacing. Pass --source-mpp with its microns per pixel.")
        if mpp > settings.mpp * SPACING_SLACK:
            raise InputError(
                f"It is too coarse: {mpp:.3g} µm/px, where {settings.mpp:g} is asked. Use a finer scan, or raise --mpp."
            )
        rng = np.random.default_rng(derive_seed(settings.seed, source.name))
        level, span = level_and_span(slide, settings.mpp / mpp, settings.size)
        spacing = round(mpp * slide.levels[level].downsample * span / settings.size, 4)
        tiles = {}
        for corner, tile in tissue_tiles(slide, settings.mpp / mpp, settings.size, settings.tiles, rng):
            # Colour is what a translator learns, so it is kept at full resolution.
            tile.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
            tiles[corner] = buffer.getvalue()
    if not tiles:
        raise InputError(
            "No tile of it is H&E tissue: it is blank, inked, too small or otherwise stained. Leave it out."
        )
    return spacing, tiles
