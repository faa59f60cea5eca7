"""One stored block of a TIFF, decoded to 8-bit RGB."""

from typing import Any

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from ..core.errors import InputError
from .colours import from_ycbcr, on_white
from .slide import damaged_tile

JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
# Adobe's marker for "no colour transform". Aperio's JPEG is RGB, and says so only in the TIFF's tags.
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_JPEG_2000_START, _CHROMA_STEP_AT = b"\xff\x4f\xff\x51", 46  # its SIZ marker, and there the second component's XRsiz


def decode_samples(page: Any, data: bytes, index: int) -> np.ndarray:
    """A block of a tifffile page or frame as H x W x samples, in the type that they are stored in."""
    key = page.keyframe
    try:
        if _is_plain_jpeg(key):
            return _strict_jpeg(data, page.jpegtables, key.photometric == PHOTOMETRIC.RGB)
        return page.decode(data, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)[0][0]
    except NotImplementedError as error:
        raise InputError(f"Its pixels are stored in a way that cannot be read ({error}). Convert it.") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise damaged_tile(error) from error


def decode_block(page: Any, data: bytes | None, index: int, shift: int) -> np.ndarray:
    """The block as uint8 RGB, or one colour's plane. It is empty if it was never scanned.

    `shift` is the number of significant bits beyond eight.
    """
    if not data:
        return np.empty((0, 0, 0), np.uint8)
    block, key = decode_samples(page, data, index), page.keyframe
    if block.dtype != np.uint8:
        block = np.minimum(block >> shift, 255).astype(np.uint8)
    if block.shape[2] == 4:
        return on_white(block, premultiplied=key.extrasamples[:1] != (EXTRASAMPLE.UNASSALPHA,))
    return from_ycbcr(block) if block.shape[2] == 3 and _is_still_ycbcr(key, data) else block[..., :3]


def _is_plain_jpeg(page: Any) -> bool:
    kind = page.compression, page.planarconfig, page.samplesperpixel, page.bitspersample, page.jpegheader
    return kind == (COMPRESSION.JPEG, PLANARCONFIG.CONTIG, 3, 8, None)


def _strict_jpeg(data: bytes, tables: bytes | None, is_rgb: bool) -> np.ndarray:
    """tifffile's decoder paints damaged data as garbage. This one refuses it, as OpenSlide does."""
    shared = (tables or b"").removeprefix(_JPEG_START).rpartition(_JPEG_END)[0]
    if not data.startswith(_JPEG_START):
        raise ValueError("it does not start as JPEG does")
    return simplejpeg.decode_jpeg(b"".join([_JPEG_START, _RGB_MARKER * is_rgb, shared, data[2:]]), strict=True)


def _is_still_ycbcr(page: Any, data: bytes) -> bool:
    """The JPEG decoders always convert YCbCr, the JPEG 2000 decoder only if it is subsampled, and the others never."""
    if data.startswith(_JPEG_2000_START):
        return page.compression == COMPRESSION.APERIO_JP2000_YCBC and data[_CHROMA_STEP_AT] == 1
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression not in JPEGS
