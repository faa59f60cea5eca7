"""Drawing tissue tiles from one slide, while touching few of its stored blocks."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..data.spacing import scaled_side
from .slide import Slide
from .tissue import is_tissue_tile, looks_fluorescent, overview_tissue

# A level this much coarser than asked still serves: 0.2527 µm/px, four times over, is 1.011.
SPACING_SLACK = 1.1
_MAX_OVERVIEW_PIXELS = 40_000_000
_MAX_SPAN_PX = 8192
# Tiles are taken two by two, since neighbours share blocks.
_CELL = 2
_TRIES_PER_TILE = 10


def tissue_tiles(
    slide: Slide, downsample: float, tile_px: int, count: int, rng: np.random.Generator
) -> Iterator[tuple[tuple[int, int], Image.Image]]:
    """Up to `count` tiles that do not overlap, each with its corner in pixels of level 0."""
    number, span = level_and_span(slide, downsample, tile_px)
    level = slide.levels[number]
    if span > _MAX_SPAN_PX:
        raise InputError(
            f"A tile would span {span:,} px of it, over the limit of {_MAX_SPAN_PX:,}. Lower --mpp or --size."
        )
    pitch = _aligned(span, level.block_px)
    rows, columns = ((side - span) // pitch + 1 for side in (level.height, level.width))
    promising = _promising(slide, max(rows, 0), max(columns, 0), pitch * level.downsample)
    places = np.argwhere(promising)
    cells = np.unique(places[:, 0] // _CELL * columns + places[:, 1] // _CELL)
    for cell in rng.permutation(cells)[: _TRIES_PER_TILE * count + 100].tolist():
        top, left = (_CELL * n for n in divmod(cell, columns))
        wanted = np.argwhere(promising[top : top + _CELL, left : left + _CELL]) * pitch
        height, width = (wanted.max(0) + span).tolist()
        region = slide.read(number, left * pitch, top * pitch, width, height)
        for y, x in wanted.tolist():
            tile = Image.fromarray(region[y : y + span, x : x + span])
            tile = tile if span == tile_px else tile.resize((tile_px, tile_px), Image.Resampling.LANCZOS)
            if is_tissue_tile(tile):
                yield (
                    (round((left * pitch + x) * level.downsample), round((top * pitch + y) * level.downsample)),
                    tile,
                )
                if (count := count - 1) == 0:
                    return


def level_and_span(slide: Slide, downsample: float, tile_px: int) -> tuple[int, int]:
    """The coarsest level that serves, and how many of its pixels a tile spans."""
    number = max(n for n, level in enumerate(slide.levels) if n == 0 or level.downsample <= downsample * SPACING_SLACK)
    return number, scaled_side(tile_px, downsample / slide.levels[number].downsample)


def _aligned(span: int, block: int) -> int:
    """A pitch that keeps tiles in step with the blocks, where that leaves only a small gap between them."""
    pitch = block // (block // span) if span <= block else math.ceil(span / block) * block
    return pitch if pitch <= 1.15 * span else span


def _promising(slide: Slide, rows: int, columns: int, pitch: float) -> np.ndarray:
    """Which places of a grid, whose pitch is in pixels of level 0, show tissue in the coarsest level."""
    # The coarsest level that still has a pixel or two for each tile.
    number = max(n for n, level in enumerate(slide.levels) if n == 0 or 2 * level.downsample <= pitch)
    level = slide.levels[number]
    if level.width * level.height > _MAX_OVERVIEW_PIXELS or not rows * columns:
        return np.ones((rows, columns), bool)  # with no overview, reading tiles at random is cheaper
    shrink = max(1, int(pitch / level.downsample / 2))
    overview = np.asarray(Image.fromarray(slide.read(number, 0, 0, level.width, level.height)).reduce(shrink))
    if looks_fluorescent(overview):
        raise InputError("It is light on a dark ground, like fluorescence, and not H&E. Leave it out.")
    mask = Image.fromarray(overview_tissue(overview).astype(np.uint8) * 255)
    step = pitch / level.downsample / shrink
    box = (0, 0, min(mask.width, columns * step), min(mask.height, rows * step))
    promising = np.asarray(mask.resize((columns, rows), Image.Resampling.BOX, box)) >= 100
    return promising if promising.any() else ~promising  # even, faint tissue with no glass beside it looks like glass
