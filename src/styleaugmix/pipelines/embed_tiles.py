"""The tiles that go into one feature file, from a whole slide or from one slide's patches."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError
from ..data.batches import Batches
from ..data.decoding import encode
from ..data.identities import distinct_ids
from ..data.spacing import usual_spacing
from ..data.table import Table
from ..features.foreign import MPP_AT_1X
from ..features.reading import safe_name
from ..slides.grid import open_grid
from ..slides.slide import Box, SlideSource
from .embed_settings import TILE_MPP, EmbedSettings

UNGROUPED = "patches"
_SAMPLED_TILES, _BATCH_TILES = 64, 128
_SAMPLED_PIXELS, _BATCH_PIXELS = _SAMPLED_TILES * 256**2, _BATCH_TILES * 256**2


@dataclass(frozen=True)
class Tiles:
    size: int
    mpp: float | None
    most: int
    batches: Iterator[tuple[np.ndarray, Tensor]]
    """Corners, and uint8 NCHW images."""
    sample: Tensor | None
    """Images from all over the slide, if its stain is wanted and the tiles share one."""
    layout: Mapping[str, object]
    """The attributes of `coords`, as TRIDENT names them."""
    arrays: Mapping[str, Any] = field(default_factory=dict)
    thumbnail: tuple[bytes, Box] | None = None
    stated_mpp: float | None = None


@dataclass(frozen=True)
class Patches:
    """One slide's rows of a table."""

    name: str
    table: Table
    size: tuple[int, int]


@contextmanager
def slide_tiles(source: SlideSource, size: int, settings: EmbedSettings, sampled: bool) -> Iterator[Tiles]:
    with open_grid(source, size, settings.mpp or (None if settings.coords else TILE_MPP), settings) as grid:
        level = grid.slide.levels[0]
        layout = {
            "patch_size": size,
            "patch_size_level0": grid.span[0],
            "level0_magnification": round(MPP_AT_1X / grid.slide_mpp, 4),
            "target_magnification": round(MPP_AT_1X / grid.mpp, 4),
            "level0_width": level.width,
            "level0_height": level.height,
        }
        batches = grid.batches(_within(_BATCH_TILES, _BATCH_PIXELS, size))
        yield Tiles(
            size,
            grid.mpp,
            len(grid.candidates),
            ((corners, _as_images(pixels)) for corners, pixels in batches),
            _as_images(grid.sample(_within(_SAMPLED_TILES, _SAMPLED_PIXELS, size))) if sampled else None,
            layout if settings.coords else layout | {"overlap": 0},
            thumbnail=(encode(np.asarray(grid.thumbnail()), "JPEG", quality=80), grid.slide.bounds),
            stated_mpp=grid.slide.mpp,
        )


def patches_by_slide(table: Table, size: tuple[int, int]) -> list[Patches]:
    """Where the table names no slides, one file holds it all."""
    if "slide" not in table.columns:
        return [Patches(UNGROUPED, table, size)]
    ids, slides = distinct_ids(table, "slide"), table.columns["slide"]
    groups = []
    for rows in np.split(np.argsort(ids.codes, kind="stable"), np.cumsum(np.bincount(ids.codes))[:-1]):
        part, name = table[rows], slides.names[slides.codes[rows[0]]]
        is_reused = ids.names[ids.codes[rows[0]]] != name
        groups.append(Patches(safe_name(f"{name}-{part.values('domain')[0]}" if is_reused else name), part, size))
    taken: set[str] = set()
    for group in groups:
        if group.name.casefold() in taken:
            raise InputError(f"Two slides' files would both be called {group.name}.h5. Rename one of the slides.")
        taken.add(group.name.casefold())
    return groups


def patch_tiles(patches: Patches, settings: EmbedSettings, sampled: bool) -> Tiles:
    table, images = patches.table, Batches(patches.table, patches.size)
    side = round(math.sqrt(math.prod(patches.size)))
    corners = np.stack([table.numbers.get(axis, np.full(len(table), np.nan)) for axis in "xy"], 1)
    is_placed = bool(np.isfinite(corners).all())
    if not is_placed:  # other tools need some corners, so they get those of a square mosaic
        corners = side * np.stack(np.divmod(np.arange(len(table)), math.isqrt(len(table) - 1) + 1)[::-1], 1)
    count = _within(_BATCH_TILES, _BATCH_PIXELS, side)
    starts = range(0, len(table), count)
    batches = images.ahead((range(start, min(start + count, len(table))) for start in starts), torch.device("cpu"))
    is_one_slide = "slide" in table.columns
    return Tiles(
        side,
        usual_spacing(table, patches.size, settings.source_mpp),
        len(table),
        zip((np.rint(corners[start : start + count]) for start in starts), batches, strict=True),
        images[table.spread(_within(_SAMPLED_TILES, _SAMPLED_PIXELS, side))] if sampled and is_one_slide else None,
        {"patch_size": side, "placed": is_placed},
        {"images": [table.name(row) for row in range(len(table))], "digests": table.content()},
    )


def _within(tiles: int, pixels: int, side: int) -> int:
    return max(1, min(tiles, pixels // side**2))


def _as_images(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(pixels, requirements="W")).permute(0, 3, 1, 2)
