"""Writing a tiled pyramidal TIFF as a stream, holding one strip of it at a time."""

import math
import struct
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
from ..data.profiles import srgb_profile
from ..runtime.progress import progress

ReadRegion = Callable[[int, int, int, int], np.ndarray]  # from x, y, width and height to uint8 RGB

_TILE_PX = 512
_LEVEL_STEP = 4


def write_pyramid(
    path: Path, read: ReadRegion, width: int, height: int, mpp: float | None, lossless: bool = False
) -> None:
    """Write the sRGB image that `read` gives as an OME-TIFF whose levels both Bio-Formats and OpenSlide find."""
    tifffile = import_extra("tifffile", "slides")
    options: dict[str, Any] = (
        {"compression": "zlib"} if lossless else {"compression": "jpeg", "compressionargs": {"level": 90}}
    )
    sizes = [(width, height)]
    while max(sizes[-1]) > 2 * _TILE_PX:
        sizes.append((math.ceil(sizes[-1][0] / _LEVEL_STEP), math.ceil(sizes[-1][1] / _LEVEL_STEP)))
    first = {"description": _ome_xml(width, height, mpp), "iccprofile": srgb_profile(), "subifds": len(sizes) - 1}
    remove_partials(path)
    with atomic(path) as partial:
        with tifffile.TiffWriter(partial, bigtiff=True, ome=False) as writer, ExitStack() as scratch:
            for number, (wide, tall) in enumerate(sizes):
                # Beside the output and not in the temporary folder, which may be memory.
                coarser = scratch.enter_context(tempfile.TemporaryFile(dir=path.parent))
                per_centimetre = 1e4 / (mpp * _LEVEL_STEP**number) if mpp else None
                spacing = {"resolution": (per_centimetre,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
                writer.write(
                    _tiles(read, wide, tall, coarser, show=not number),
                    shape=(tall, wide, 3), dtype="uint8", tile=(_TILE_PX, _TILE_PX), photometric="rgb", metadata=None,
                    buffersize=32 << 20, **options, **spacing, **({"subfiletype": 1} if number else first),
                )  # fmt: skip
                read = _reader_of(coarser, math.ceil(wide / _LEVEL_STEP))
        if len(sizes) > 1:
            _chain_levels(partial)


def _ome_xml(width: int, height: int, mpp: float | None) -> str:
    """Written by hand, since tifffile's carries a random id, and a rerun must give the same bytes."""
    spacing = f' PhysicalSizeX="{mpp}" PhysicalSizeY="{mpp}"' if mpp else ""
    return (
        '<?xml version="1.0" encoding="UTF-8"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" Interleaved="true" '
        f'SizeX="{width}" SizeY="{height}" SizeC="3" SizeZ="1" SizeT="1"{spacing}>'
        '<Channel ID="Channel:0:0" SamplesPerPixel="3"/><TiffData IFD="0" PlaneCount="1"/></Pixels></Image></OME>'
    )


def _chain_levels(path: Path) -> None:
    """Bio-Formats seeks levels among the first page's SubIFDs, and OpenSlide among the pages that follow it.

    The SubIFDs already point each to the next, so pointing the first page at them makes them both.
    """
    with import_extra("tifffile", "slides").TiffFile(path) as tiff:
        pointer = struct.pack(tiff.tiff.offsetformat, tiff.pages.first.subifds[0])
        position = tiff.pages.next_page_offset
    with path.open("rb+") as file:
        file.seek(position)
        file.write(pointer)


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
