"""The tiling of one slide, on whichever worker gets it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import atomic
from ..core.seeds import derive_seed
from ..data.decoding import decode, encode
from ..data.sources.tile_set import Tile, first_tiles, slide_file, write_tiles
from .grid import open_grid
from .manifests import barcode_parts
from .opening import open_slide
from .sampling import tissue_tiles
from .settings import TilingSettings
from .slide import SlideSource
from .tiles import TileCutter, slide_spacing
from .tissue import NO_TISSUE

_LEAST_CORRELATION = 0.9


@dataclass(frozen=True)
class Tiling:
    """A slide's tiles depend only on the slide, its name and this."""

    settings: TilingSettings
    mpp: float | None
    """None where a coordinate file says how much a tile covers."""

    def to_folder(self, folder: Path, source: SlideSource) -> tuple[float | None, None]:
        """Stream the slide's file into a tile set, and return the spacing that the slide states."""
        with self._tiles(source) as (stated, spacing, tiles), atomic(slide_file(folder, source.name)) as partial:
            write_tiles(partial, source.name, barcode_parts(source.name) | {"mpp": spacing}, tiles)
        return stated, None

    def to_bytes(self, source: SlideSource) -> tuple[float | None, bytes]:
        """The same, with the file's content, for a cluster's worker, which needs no access to the folder."""
        with self._tiles(source) as (stated, spacing, tiles):
            write_tiles(content := io.BytesIO(), source.name, barcode_parts(source.name) | {"mpp": spacing}, tiles)
        return stated, content.getvalue()

    def recognise(self, file: Path, source: SlideSource) -> float | None:
        """Check that a file with no record holds tiles of this slide, and return the spacing that it states."""
        spacing, tiles = first_tiles(file, 4)
        with open_slide(source.location, source.size) as slide:
            downsample = spacing / slide_spacing(slide, self.settings, spacing)
            cutter = TileCutter.at(slide, downsample, (self.settings.size,) * 2)
            now = [cutter.cut(np.array([tile.corner])) for tile in tiles]
        stored = [decode(tile.jpeg, lambda: str(file)) for tile in tiles]
        with np.errstate(invalid="ignore"):  # of a blank region
            correlation = np.corrcoef(np.ravel(np.mean(now, -1)), np.ravel(np.mean(stored, -1)))[0, 1]
        if not correlation >= _LEAST_CORRELATION:
            raise InputError(
                f"{file} holds tiles of another slide, or of this one at another spacing, and has no record that "
                "says which. Rename the slide, or to replace those tiles, delete that file."
            )
        return slide.mpp

    @contextmanager
    def _tiles(self, source: SlideSource) -> Iterator[tuple[float | None, float, Iterator[Tile]]]:
        """The spacing that the slide states, the tiles' true spacing, and the tiles."""
        settings = self.settings
        if settings.all or settings.coords:
            with open_grid(source, settings.size, self.mpp, settings) as grid:
                pairs = (pair for batch in grid.batches(16) for pair in zip(*batch, strict=True))
                yield grid.slide.mpp, grid.mpp, (_encoded(corner.tolist(), pixels) for corner, pixels in pairs)
            return
        with open_slide(source.location, source.size) as slide:
            mpp = slide_spacing(slide, settings, settings.mpp)
            rng = np.random.default_rng(derive_seed(settings.seed, source.name))
            drawn = tissue_tiles(slide, settings.mpp / mpp, settings.size, settings.tiles, rng)
            if not (tiles := [_encoded(corner, np.asarray(tile)) for corner, tile in drawn]):
                raise InputError(NO_TISSUE)
            yield slide.mpp, TileCutter.at(slide, settings.mpp / mpp, (settings.size,) * 2).spacing(mpp), iter(tiles)


def _encoded(corner: tuple[int, int], pixels: np.ndarray) -> Tile:
    # Colour is what a translator learns, so it is kept at full resolution.
    return Tile(corner, encode(pixels, "JPEG", quality=95, subsampling=0))
