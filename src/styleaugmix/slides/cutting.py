"""The work done for one slide, on whichever worker gets it."""

import io
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ..errors import InputError
from ..jobs.seeds import derive_seed
from .opening import open_slide
from .sampling import SPACING_SLACK, level_and_span, tissue_tiles


@dataclass(frozen=True)
class TilingSettings:
    tiles: Annotated[int, Meta(ge=1, le=20_000)] = 100
    """How many to take from each slide. A small slide may give fewer."""
    size: Annotated[int, Meta(ge=16, le=2048)] = 128
    mpp: Annotated[float, Meta(ge=0.05, le=50)] = 1.0
    source_mpp: Annotated[float, Meta(ge=0.01, le=80)] | None = None
    """The spacing of slides that state none."""
    seed: int = 0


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
