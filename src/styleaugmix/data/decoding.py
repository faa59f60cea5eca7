"""Image files to pixels, as a viewer shows them."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import xxhash
from PIL import Image, ImageOps

from ..core.errors import InputError
from .profiles import to_srgb

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"})
MAX_FILE_PIXELS = 80_000_000
MAX_FILE_BYTES = 1 << 30
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_PNG_DEPTH_BYTE, _TIFF_DEPTH_TAG = 24, 258
_DARKEST_WHITE = 64  # of 255, which 14 bits in 16 stay under


class UnusableImage(InputError):
    """An image that cannot be used. Its message follows the image's name."""


@contextmanager
def naming(where: Callable[[], str]) -> Iterator[None]:
    """Put an image's name before what is wrong with it."""
    try:
        yield
    except UnusableImage as error:
        raise InputError(f"{where()} {error}") from error


@contextmanager
def opened_image(content: bytes) -> Iterator[Image.Image]:
    """An image whose pixels are yet to be decoded. Damage that shows within the block is an `UnusableImage`."""
    try:
        yield Image.open(io.BytesIO(content), formats=_FORMATS)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise UnusableImage(
            f"is over the limit of {MAX_FILE_PIXELS:,} pixels. Cut it up with `styleaugmix tile`."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as error:
        raise UnusableImage("is damaged, or not a PNG, JPEG or TIFF image. Replace or remove it.") from error


def is_grey(image: Image.Image) -> bool:
    return image.mode not in ("RGB", "P", "PA") and Image.getmodebase(image.mode) == "L"


def is_deep(image: Image.Image, content: bytes) -> bool:
    """Whether the file has 16 bits a channel, of which Pillow gives the upper eight."""
    if image.format == "PNG":
        return content[_PNG_DEPTH_BYTE] == 16
    return image.format == "TIFF" and 16 in image.tag_v2.get(_TIFF_DEPTH_TAG, ())  # type: ignore[attr-defined]


def upright(image: Image.Image, content: bytes) -> Image.Image:
    """The current page of an opened image, decoded, checked, and turned as its EXIF data says."""
    if image.width * image.height > MAX_FILE_PIXELS:
        raise Image.DecompressionBombError
    image.load()
    if is_grey(image):
        raise UnusableImage("is grey, so it has no stain. Use the RGB original, or remove it.")
    if is_deep(image, content) and np.asarray(image)[..., :3].max() < _DARKEST_WHITE:
        raise UnusableImage(
            "is nearly black, as when 12-bit values are stored in 16 bits. Scale it to the full range, or save 8 bits."
        )
    return ImageOps.exif_transpose(image) if "exif" in image.info or "xmp" in image.info else image


def decode(content: bytes, where: Callable[[], str]) -> np.ndarray:
    """An image file's pixels. `where` names it, should that be needed."""
    with naming(where):
        return pixels_of(content)


def pixels_of(content: bytes) -> np.ndarray:
    """uint8 sRGB, HWC. What is transparent is white, as glass is."""
    with opened_image(content) as opened:
        image = in_srgb(upright(opened, content))
    if image.mode == "RGBA":
        if image.getchannel("A").getextrema()[0] != 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        image = image.convert("RGB")
    return np.asarray(image)


def in_srgb(image: Image.Image) -> Image.Image:
    """A colour image of any mode as RGB or RGBA, with its profile applied."""
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return to_srgb(image if image.mode == mode else image.convert(mode), image.info.get("icc_profile"))


def pixel_digest(pixels: np.ndarray) -> int:
    """What an image is known by: XXH3-64 of its uint8 RGB rows, seeded with its height times 2**32 plus its width.

    Runs and translators store these, so the definition cannot change.
    """
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(pixels).data, pixels.shape[0] << 32 | pixels.shape[1])


def encode(pixels: np.ndarray, kind: str = "PNG", **options: object) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, **options)
    return buffer.getvalue()


def resize(pixels: np.ndarray, height: int, width: int, bilinear: bool = False) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = Image.Resampling.BILINEAR if bilinear else Image.Resampling.LANCZOS
    return np.asarray(Image.fromarray(pixels).resize((width, height), method))
