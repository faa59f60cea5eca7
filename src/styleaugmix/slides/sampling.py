"""Drawing tissue tiles from one slide, while touching few of its stored blocks."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from .overview import Overview
from .slide import Slide
from .tiles import TileCutter
from .tissue import is_clean_tissue

_MAX_OVERVIEW_PIXELS = 40_000_000
_LEAST_OVERVIEW_SHARE = 0.39
# Tiles are taken two by two, since neighbours share blocks.
_CELL = 2
_TRIES_PER_TILE = 10


def tissue_tiles(
    slide: Slide, downsample: float, tile_px: int, count: int, rng: np.random.Generator
) -> Iterator[tuple[tuple[int, int], Image.Image]]:
    """Up to `count` tiles that do not overlap, each with its corner in pixels of level 0."""
    cutter = TileCutter.at(slide, downsample, (tile_px, tile_px))
    level, span = slide.levels[cutter.level], cutter.span[0]
    pitch = _aligned(span, level.block_px)
    left, top, width, height = (round(value / level.downsample) for value in slide.bounds)
    rows, columns = (max(0, (side - span) // pitch + 1) for side in (height, width))
    promising = _promising(slide, rows, columns, pitch * level.downsample)
    places = np.argwhere(promising)
    cells = np.unique(places[:, 0] // _CELL * columns + places[:, 1] // _CELL)
    for cell in rng.permutation(cells)[: _TRIES_PER_TILE * count + 100].tolist():
        row, column = (_CELL * n for n in divmod(cell, columns))
        in_cell = np.argwhere(promising[row : row + _CELL, column : column + _CELL])[:, ::-1]
        corners = np.rint((np.add(in_cell, (column, row)) * pitch + (left, top)) * level.downsample).astype(np.int64)
        tiles = cutter.cut(corners)
        for n in np.flatnonzero(is_clean_tissue(tiles)):
            yield tuple(corners[n].tolist()), Image.fromarray(tiles[n])
            if (count := count - 1) == 0:
                return


def _aligned(span: int, block: int) -> int:
    """A pitch that keeps tiles in step with the blocks, where that leaves only a small gap between them."""
    pitch = block // (block // span) if span <= block else math.ceil(span / block) * block
    return pitch if pitch <= 1.15 * span else span


def _promising(slide: Slide, rows: int, columns: int, pitch: float) -> np.ndarray:
    """Which places of a grid, whose pitch is in pixels of level 0, show tissue in a coarse level."""
    number = slide.coarsest_level(pitch / 2)  # which still has a pixel or two for each tile
    downsample = slide.levels[number].downsample
    if slide.bounds.width * slide.bounds.height / downsample**2 > _MAX_OVERVIEW_PIXELS or not rows * columns:
        return np.ones((rows, columns), bool)  # with no overview, reading tiles at random is cheaper
    overview = Overview.read(slide, number, max(1, int(pitch / downsample / 2)))
    promising = overview.tissue_shares(columns, rows, (pitch, pitch)) >= _LEAST_OVERVIEW_SHARE
    return promising if promising.any() else ~promising  # even, faint tissue with no glass beside it looks like glass
