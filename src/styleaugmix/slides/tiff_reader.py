"""OME-TIFF and remote slides, block by block through tifffile."""

import logging
import math
import re
import struct
import threading
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ..core.errors import InputError
from .slide import Level, Slide, damaged_tile

_CACHE_BYTES = 256 << 20
_MAX_BLOCK_PIXELS = 1 << 28
_MICRONS = {
    "µm": 1,
    "um": 1,
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    tifffile.RESUNIT.CENTIMETER: 1e4,
    tifffile.RESUNIT.INCH: 25400,
}
_TRUNCATED = "It is truncated: part of it lies past the end of the file. Copy or download it again."

# It logs the faults that are raised below as errors.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffReader(Slide):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        try:
            tiff = tifffile.TiffFile(file, name="slide.ndpi" if _is_ndpi(file) else "slide.tif")
            self._tiff: Any = tiff
            _check_whole(tiff)
            self._pages = _pyramid(tiff)
            mpp = _spacing(tiff, self._pages[0])
        except InputError:
            raise
        except (ValueError, RuntimeError, LookupError, struct.error, ElementTree.ParseError) as error:
            raise InputError(f"It is truncated, or not a slide in a known format ({error}). Check the file.") from error
        first = self._pages[0]
        if first.samplesperpixel < 3 or first.dtype not in (np.uint8, np.uint16):
            raise InputError("It has separate grey channels, as fluorescence does, and not RGB. Use H&E slides.")
        if any(math.prod(_block_shape(page)) > _MAX_BLOCK_PIXELS for page in self._pages):
            raise InputError("It is stored in one huge piece. Save it as a tiled TIFF.")
        levels = [
            Level(p.imagewidth, p.imagelength, first.imagewidth / p.imagewidth, _block_shape(p)[1]) for p in self._pages
        ]
        super().__init__(levels, mpp)
        self._blocks: dict[tuple[int, int], np.ndarray] = {}
        self._most_blocks = _CACHE_BYTES // (3 * math.prod(_block_shape(first)))

    def read_stored(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        with self._lock:
            return self._read(level, x, y, width, height)

    def _read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        page = self._pages[level]
        tall, wide = _block_shape(page)
        across, down = math.ceil(page.imagewidth / wide), math.ceil(page.imagelength / tall)
        # Each colour is a plane of blocks of its own where the samples are not interleaved.
        planes = range(3 if page.planarconfig == tifffile.PLANARCONFIG.SEPARATE else 1)
        places = {
            (plane * down + row) * across + column: (row * tall - y, column * wide - x, plane)
            for plane in planes
            for row in range(y // tall, min(down, math.ceil((y + height) / tall)))
            for column in range(x // wide, min(across, math.ceil((x + width) / wide)))
        }
        self._fetch(level, [index for index in places if (level, index) not in self._blocks])
        region = np.full((height, width, 3), 255, np.uint8)
        for index, (top, left, plane) in places.items():
            block = self._blocks[level, index][max(0, -top) : height - top, max(0, -left) : width - left]
            rows, columns, channels = block.shape
            region[max(0, top) :, max(0, left) :][:rows, :columns, plane : plane + channels] = block
        region[max(0, page.imagelength - y) :] = region[:, max(0, page.imagewidth - x) :] = 255
        while len(self._blocks) > self._most_blocks:
            del self._blocks[next(iter(self._blocks))]
        return region

    def close(self) -> None:
        self._tiff.close()
        self._file.close()

    def _fetch(self, level: int, indices: list[int]) -> None:
        if not indices:
            return
        page = self._pages[level]
        offsets, counts = ([values[index] for index in indices] for values in (page.dataoffsets, page.databytecounts))
        # Neighbouring blocks come in one read, which over a network is one request.
        for data, index in self._tiff.filehandle.read_segments(offsets, counts, indices=indices):
            try:
                block = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
            except (ValueError, RuntimeError) as error:
                raise damaged_tile(error) from error
            block = np.empty((1, 0, 0, 0), np.uint8) if block is None else block[..., :3]
            self._blocks[level, index] = block[0] if block.dtype == np.uint8 else (block[0] >> 8).astype(np.uint8)


def _is_ndpi(file: IO[bytes]) -> bool:
    """tifffile tells Hamamatsu's 64-bit offsets by the file's ending."""
    return str(getattr(file, "path", getattr(file, "name", ""))).partition("?")[0].lower().endswith(".ndpi")


def _pyramid(tiff: Any) -> list[Any]:
    """The pages of the largest image, finest first."""
    pages = [level.keyframe for level in max(tiff.series, key=lambda series: series.keyframe.size).levels]
    if not tiff.is_ome:  # tifffile takes an Aperio file's second page for a thumbnail, even where it is a level
        aspect = pages[0].imagelength / pages[0].imagewidth
        tiled = (page.aspage() for page in tiff.pages if page.keyframe.is_tiled)
        pages += [page for page in tiled if abs(page.imagelength - aspect * page.imagewidth) <= 2 + 2 * aspect]
    by_width = {page.imagewidth: page for page in reversed(pages)}
    return [by_width[width] for width in sorted(by_width, reverse=True)]


def _block_shape(page: Any) -> tuple[int, int]:
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


def _check_whole(tiff: Any) -> None:
    ends = [np.add(page.dataoffsets, page.databytecounts).max() for page in tiff.pages]
    if not ends or max(ends) > tiff.filehandle.size:
        raise InputError(_TRUNCATED)
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):  # the last page found points to one more
        raise InputError(_TRUNCATED)


def _spacing(tiff: Any, page: Any) -> float | None:
    if tiff.is_svs:
        stated = re.search(r"\|\s*MPP\s*=\s*([\d.]+)", page.description)
        return float(stated[1]) if stated else None
    if tiff.is_ome:
        images = ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels[@PhysicalSizeX]")
        if (pixels := next((p for p in images if p.get("SizeX") == str(page.imagewidth)), None)) is not None:
            return float(pixels.attrib["PhysicalSizeX"]) * _MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
    per_unit = page.resolution[0]
    return _MICRONS.get(page.resolutionunit, 0) / per_unit if per_unit else None
