"""All the tissue of a slide as a stream of tiles: on a grid with no gaps, or where a coordinate file says."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import loky
import numpy as np
from PIL import Image

from ..core.errors import InputError
from .coordinates import coordinate_file, read_coordinates
from .opening import open_slide
from .overview import Overview
from .settings import GridSettings
from .slide import Slide, SlideSource
from .tiles import TileCutter, slide_spacing
from .tissue import NO_TISSUE, holds_tissue

THUMBNAIL_PX = 2048
_MOST_OVERVIEW_PIXELS = 16_000_000
_LEAST_OVERVIEW_SHARE = 0.02
_PIXELS_IN_A_READ = 1 << 20
_MOST_THREADS = 8


class TileBatch(NamedTuple):
    corners: np.ndarray
    """N x 2 int64: each tile's x and y in pixels of level 0."""
    pixels: np.ndarray
    """N x H x W x 3, uint8 sRGB."""


@contextmanager
def open_grid(
    source: SlideSource, size: int | tuple[int, int], mpp: float | None, settings: GridSettings
) -> Iterator["TileGrid"]:
    """Open a slide for tiles of `size` (a side, or a height and a width) at `mpp` microns per pixel.

    With `settings.coords`, `mpp` may be None: a tile then covers what that file says, and is scaled to `size`.
    """
    height, width = (size, size) if isinstance(size, int) else size
    with open_slide(source.location, source.size) as slide:
        slide_mpp = slide_spacing(slide, settings, mpp)
        listed = read_coordinates(coordinate_file(settings.coords, source), slide) if settings.coords else None
        if mpp:
            downsample = mpp / slide_mpp
        elif listed and listed.span_px:
            downsample = listed.span_px / width
        else:
            raise InputError("Its coordinate file does not say how large the tiles are. Pass --mpp.")
        cutter = TileCutter.at(slide, downsample, (width, height))
        # Leaving the pool waits for its threads, which must not outlive the slide that they read.
        threads = min(_MOST_THREADS, loky.cpu_count())
        with ThreadPoolExecutor(threads) as pool:
            yield TileGrid(cutter, slide_mpp, listed.corners if listed else None, pool, ahead=2 * threads)


class TileGrid:
    """The tiles of one open slide. Those that overhang its right or lower edge are padded with white."""

    def __init__(
        self, cutter: TileCutter, slide_mpp: float, listed: np.ndarray | None, pool: ThreadPoolExecutor, ahead: int
    ) -> None:
        self._cutter, self._listed, self._pool, self._ahead = cutter, listed, pool, ahead
        self.slide: Slide = cutter.slide
        self.slide_mpp = slide_mpp
        """The spacing of level 0."""
        self.mpp = cutter.spacing(slide_mpp)
        """The tiles' true spacing."""
        width, height = (round(side * cutter.level_downsample) for side in cutter.span)
        self.span = width, height
        """The width and height of a tile in pixels of level 0."""

    @cached_property
    def candidates(self) -> np.ndarray:
        """The corners that will be read, in order. On the grid, those that prove to be glass or ink are dropped."""
        if self._listed is not None:
            return self._listed
        bounds = self.slide.bounds
        columns, rows = math.ceil(bounds.width / self.span[0]), math.ceil(bounds.height / self.span[1])
        promising = self._overview.tissue_shares(columns, rows, self.span) >= _LEAST_OVERVIEW_SHARE
        # Even, faint tissue with no glass beside it looks like glass from afar.
        places = np.argwhere(promising if promising.any() else ~promising)[:, ::-1]
        return places * self.span + (bounds.x, bounds.y)

    def batches(self, count: int) -> Iterator[TileBatch]:
        """Every tile once, `count` at a time. Threads read a few megabytes ahead while the caller works."""
        held: list[TileBatch] = []
        found = 0
        for run in self._read(self.candidates):
            found += len(run.corners)
            held.append(run)
            if sum(len(part.corners) for part in held) >= count:
                corners, pixels = map(np.concatenate, zip(*held, strict=True))
                whole = len(corners) - len(corners) % count
                yield from (TileBatch(corners[n : n + count], pixels[n : n + count]) for n in range(0, whole, count))
                held = [TileBatch(corners[whole:], pixels[whole:])]
        if not found:
            raise InputError(NO_TISSUE)
        if found % count:
            yield TileBatch(*map(np.concatenate, zip(*held, strict=True)))

    def sample(self, count: int = 64) -> np.ndarray:
        """Up to `count` of the tiles, from all over the slide and the same each time, as uint8 NHWC."""
        tiles: list[np.ndarray] = []
        for run in self._read(np.random.default_rng(0).permutation(self.candidates)):
            tiles.extend(run.pixels)
            if len(tiles) >= count:
                break
        if not tiles:
            raise InputError(NO_TISSUE)
        return np.stack(tiles[:count])

    def thumbnail(self) -> Image.Image:
        """The slide's scanned area, `slide.bounds`, at up to `THUMBNAIL_PX` a side."""
        image = Image.fromarray(self._overview.pixels)
        width, height = (side / self._overview.downsample for side in self.slide.bounds[2:])
        scale = min(1, THUMBNAIL_PX / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return image.resize(size, Image.Resampling.BILINEAR, (0, 0, min(width, image.width), min(height, image.height)))

    @cached_property
    def _overview(self) -> Overview:
        width, height = self.slide.bounds[2:]
        # Four pixels to a tile's side show small fragments, and about a thousand to the slide's make a thumbnail.
        wanted = min(min(self.span) / 4, max(width, height) / (THUMBNAIL_PX / 2))
        level = self.slide.coarsest_level(wanted)
        downsample = self.slide.levels[level].downsample
        least_shrink = math.ceil(math.sqrt(width * height / _MOST_OVERVIEW_PIXELS) / downsample)
        return Overview.read(self.slide, level, max(least_shrink, int(wanted / downsample)))

    def _read(self, corners: np.ndarray) -> Iterator[TileBatch]:
        waiting: deque[Future[TileBatch]] = deque()
        for run in self._runs(corners):
            waiting.append(self._pool.submit(self._read_run, run))
            if len(waiting) > self._ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def _runs(self, corners: np.ndarray) -> Iterator[np.ndarray]:
        """Stretches of neighbours along a row or down a column, each of which is one read."""
        steps = np.diff(corners, axis=0)
        follows = (steps.min(1) == 0) & (steps <= self.span).all(1)
        turns = np.diff(steps.argmax(1), prepend=-1).astype(bool) & np.roll(follows, 1)
        most = max(1, _PIXELS_IN_A_READ // max(map(math.prod, (self._cutter.span, self._cutter.size))))
        for stretch in np.split(corners, np.flatnonzero(~follows | turns) + 1):
            yield from (stretch[start : start + most] for start in range(0, len(stretch), most))

    def _read_run(self, corners: np.ndarray) -> TileBatch:
        pixels = self._cutter.cut(corners)
        kept = holds_tissue(pixels) if self._listed is None else slice(None)
        return TileBatch(corners[kept], pixels[kept])
