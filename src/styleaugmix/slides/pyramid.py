"""Writing a tiled pyramidal TIFF as a stream, holding one strip of it at a time."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from ..core.errors import import_extra
from ..core.files import atomic, remove_partials
from ..runtime.progress import progress

ReadRegion = Callable[[int, int, int, int], np.ndarray]  # from x, y, width and height to uint8 RGB

_TILE_PX = 512
_LEVEL_STEP = 4


def write_pyramid(
    path: Path, read: ReadRegion, width: int, height: int, mpp: float | None, lossless: bool = False
) -> None:
    """Write the image that `read` gives as a BigTIFF that OpenSlide opens."""
    tifffile = import_extra("tifffile", "slides")
    options: dict[str, Any] = (
        {"compression": "zlib"} if lossless else {"compression": "jpeg", "compressionargs": {"level": 90}}
    )
    remove_partials(path)
    with (
        atomic(path) as partial,
        tifffile.TiffWriter(partial, bigtiff=True, ome=False) as writer,
        ExitStack() as scratch,
    ):
        downsample = 1
        while True:
            # Beside the output and not in the temporary folder, which may be memory.
            coarser = scratch.enter_context(tempfile.TemporaryFile(dir=path.parent))
            spacing = {"resolution": (1e4 / (mpp * downsample),) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
            writer.write(
                _tiles(read, width, height, coarser, show=downsample == 1),
                shape=(height, width, 3), dtype="uint8", tile=(_TILE_PX, _TILE_PX), photometric="rgb",
                subfiletype=int(downsample > 1), metadata=None, buffersize=32 << 20, **options, **spacing,
            )  # fmt: skip
            if max(width, height) <= 2 * _TILE_PX:
                return
            width, height = math.ceil(width / _LEVEL_STEP), math.ceil(height / _LEVEL_STEP)
            read, downsample = _reader_of(coarser, width), downsample * _LEVEL_STEP


def _tiles(read: ReadRegion, width: int, height: int, coarser: IO[bytes], show: bool) -> Iterator[np.ndarray]:
    """The level's tiles in order. On the way, the next level's rows go to `coarser`."""
    with progress("Writing the slide (rows)", height, show=show) as update:
        for y in range(0, height, _TILE_PX):
            strip = []
            for x in range(0, width, _TILE_PX):
                tile = read(x, y, min(_TILE_PX, width - x), min(_TILE_PX, height - y))
                strip.append(np.asarray(Image.fromarray(tile).reduce(_LEVEL_STEP)))
                if x + _TILE_PX >= width:  # before the row's last tile, after which the writer may not come back
                    coarser.write(np.concatenate(strip, 1).tobytes())
                    update(y + len(tile))
                # JPEG would bleed the writer's black padding into the image's edge.
                short = (0, _TILE_PX - tile.shape[0]), (0, _TILE_PX - tile.shape[1]), (0, 0)
                yield np.pad(tile, short, "edge") if any(map(any, short)) else tile


def _reader_of(rows: IO[bytes], width: int) -> ReadRegion:
    @lru_cache(1)
    def strip(y: int, height: int) -> np.ndarray:
        rows.seek(y * width * 3)
        return np.frombuffer(rows.read(height * width * 3), np.uint8).reshape(height, width, 3)

    return lambda x, y, wide, tall: strip(y, tall)[:, x : x + wide]
