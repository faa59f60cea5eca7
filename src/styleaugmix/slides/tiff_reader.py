"""Slides that are one TIFF, by path or by URL, block by block through tifffile."""

import logging
import math
import struct
import threading
from collections import OrderedDict
from concurrent.futures import Future
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, PLANARCONFIG

from ..core.errors import Error, InputError
from .blocks import JPEGS, decode_block, decode_samples
from .slide import Level, Slide
from .tiff_layout import Layout, read_layout

_CACHE_BYTES = 256 << 20
_MAX_BLOCK_PIXELS = 1 << 28
_TRUNCATED = "It is truncated: part of it lies past the end of the file. Copy or download it again."
_MALFORMED = (ValueError, TypeError, RuntimeError, LookupError, ArithmeticError, struct.error, ElementTree.ParseError)

# It logs the faults that are raised below as errors.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffReader(Slide):
    def __init__(self, file: IO[bytes]) -> None:
        self._lock = threading.Lock()
        self._blocks: OrderedDict[tuple[int, int, int], Future[np.ndarray]] = OrderedDict()
        try:
            self._tiff: Any = tifffile.TiffFile(file, name="slide.ndpi" if _is_ndpi(file) else "slide.tif")
            _check_chain(self._tiff)
            self._take(read_layout(self._tiff))
        except Error:
            raise
        except _MALFORMED as error:
            raise InputError(f"It is truncated, or not a slide in a known format ({error}). Check the file.") from error

    def _take(self, layout: Layout) -> None:
        self._stored = layout.levels
        for page in (page for level in layout.levels for page in level.pages):
            _check_blocks(page, self._tiff.filehandle.size)
        finest, first = layout.levels[0], layout.levels[0].pages[0].keyframe
        levels = [
            Level(
                level.width,
                level.height,
                (finest.width / level.width + finest.height / level.height) / 2,
                _block_shape(level.pages[0].keyframe)[1],
            )
            for level in layout.levels
        ]
        super().__init__(levels, layout.mpp, first.iccprofile)
        self._shift = 0 if first.dtype == np.uint8 else self._significant_bits(layout.bits or first.bitspersample) - 8
        # A slide in one strip is kept whole, or every read would decode it again.
        strips = len(finest.pages) * len(first.dataoffsets)
        self._most_blocks = max(_CACHE_BYTES // (3 * math.prod(_block_shape(first))), strips if strips <= 3 else 1)

    def read_stored(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        stored, region = self._stored[level], np.full((height, width, 3), 255, np.uint8)
        inside = region[: max(0, stored.height - y), : max(0, stored.width - x)]
        height, width = inside.shape[:2]
        for channel, page in enumerate(stored.pages if inside.size else ()):
            places = _blocks_under(page.keyframe, x, y, width, height)
            for index, block in self._cached(level, channel, list(places)).items():
                top, left, plane = places[index]
                block = block[max(0, -top) : height - top, max(0, -left) : width - left]
                rows, columns, channels = block.shape
                inside[max(0, top) :, max(0, left) :, channel + plane :][:rows, :columns, :channels] = block
        return region

    def close(self) -> None:
        self._tiff.close()

    def _cached(self, level: int, channel: int, indices: list[int]) -> dict[int, np.ndarray]:
        """The first thread to want a block decodes it, outside the lock, and any other waits for that one."""
        page = self._stored[level].pages[channel]
        with self._lock:
            fetched = self._fetch(page, [index for index in indices if (level, channel, index) not in self._blocks])
            blocks = {index: self._blocks.setdefault((level, channel, index), Future()) for index in indices}
            while len(self._blocks) > self._most_blocks:
                self._blocks.popitem(last=False)
        for index, data in fetched.items():
            try:
                blocks[index].set_result(decode_block(page, data, index, self._shift))
            except Exception as error:  # it is raised below, and in every thread that waits
                blocks[index].set_exception(error)
        return {index: block.result() for index, block in blocks.items()}

    def _fetch(self, page: Any, indices: list[int]) -> dict[int, bytes | None]:
        if not indices:
            return {}
        offsets, counts = ([values[index] for index in indices] for values in (page.dataoffsets, page.databytecounts))
        # Neighbouring blocks come in one read, which over a network is one request.
        return {index: data for data, index in self._tiff.filehandle.read_segments(offsets, counts, indices=indices)}

    def _significant_bits(self, stated: int) -> int:
        """Cameras of 12 bits often claim 16. Then the fullest blocks tell, since a brightfield scan nears white."""
        if 8 <= stated < 16:
            return stated
        page = self._stored[-1].pages[0]
        fullest = np.argsort(page.databytecounts, kind="stable")[::-1]
        spread = np.linspace(0, len(fullest) - 1, 12).astype(int)
        fetched = self._fetch(page, sorted({*fullest[:4].tolist(), *spread.tolist()}))
        peaks = [int(decode_samples(page, data, index).max()) for index, data in fetched.items() if data]
        used = max(peaks, default=65535).bit_length()
        return max(8, used + used % 2)


def needs_openslide(file: IO[bytes]) -> bool:
    """Whether a TIFF stores its colours in an old way that only OpenSlide decodes, or lacks blocks that it fills in."""
    try:
        with tifffile.TiffFile(file) as tiff:
            first = tiff.pages.first
            if first.is_svs:
                return not all(all(page.databytecounts) for page in tiff.pages)
            if first.photometric == PHOTOMETRIC.YCBCR:
                return first.compression not in JPEGS and first.is_subsampled
            return first.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
    except _MALFORMED:
        return False
    finally:
        file.seek(0)


def _is_ndpi(file: IO[bytes]) -> bool:
    """tifffile tells Hamamatsu's 64-bit offsets by the file's ending."""
    return str(getattr(file, "path", getattr(file, "name", ""))).partition("?")[0].lower().endswith(".ndpi")


def _block_shape(page: Any) -> tuple[int, int]:
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


def _planes(page: Any) -> int:
    """Each colour is a plane of blocks of its own where the samples are not interleaved."""
    return min(3, page.samplesperpixel) if page.planarconfig == PLANARCONFIG.SEPARATE else 1


def _blocks_under(page: Any, x: int, y: int, width: int, height: int) -> dict[int, tuple[int, int, int]]:
    """From the index of each block under a region to its top and left in the region, and its first channel."""
    tall, wide = _block_shape(page)
    across, down = math.ceil(page.imagewidth / wide), math.ceil(page.imagelength / tall)
    return {
        (plane * down + row) * across + column: (row * tall - y, column * wide - x, plane)
        for plane in range(_planes(page))
        for row in range(y // tall, min(down, math.ceil((y + height) / tall)))
        for column in range(x // wide, min(across, math.ceil((x + width) / wide)))
    }


def _check_chain(tiff: Any) -> None:
    if not len(tiff.pages):
        raise InputError(_TRUNCATED)
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):  # the last page found points to one more
        raise InputError(_TRUNCATED)


def _check_blocks(page: Any, file_bytes: int) -> None:
    key, ends = page.keyframe, np.add(page.dataoffsets, page.databytecounts)
    tall, wide = _block_shape(key)
    sides = np.array([key.imagelength, key.imagewidth, tall, wide])
    if sides.dtype.kind != "i" or ends.dtype.kind != "i" or sides.min() < 1:
        raise ValueError("its sizes make no sense")
    if len(ends) < math.ceil(key.imagelength / tall) * math.ceil(key.imagewidth / wide) * _planes(key):
        raise ValueError("it lists too few blocks")
    if ends.max() > file_bytes:
        raise InputError(_TRUNCATED)
    if tall * wide > _MAX_BLOCK_PIXELS:
        raise InputError("It is stored in one huge piece. Save it as a tiled TIFF.")
