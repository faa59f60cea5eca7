"""Image files to pixels."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from ..core.errors import InputError

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"})
MAX_FILE_PIXELS = 80_000_000
MAX_FILE_BYTES = 1 << 30
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")


def open_image(content: bytes, where: Callable[[], str]) -> Image.Image:
    """A decoded colour image. `where` names it, should that be needed."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_FILE_PIXELS:
            raise Image.DecompressionBombError
        image.load()
    except Image.DecompressionBombError:
        raise InputError(
            f"{where()} is over the limit of {MAX_FILE_PIXELS:,} pixels. Cut it up with `styleaugmix tile`."
        ) from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{where()} is damaged, or not a PNG, JPEG or TIFF image. Replace or remove it.") from error
    if image.mode != "P" and Image.getmodebase(image.mode) == "L":
        raise InputError(f"{where()} is grey, so it has no stain. Use the RGB original, or remove it.")
    return image


def decode(content: bytes, where: Callable[[], str]) -> np.ndarray:
    image = open_image(content, where)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def encode(pixels: np.ndarray, kind: str = "PNG", **options: object) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, **options)
    return buffer.getvalue()


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.LANCZOS))
