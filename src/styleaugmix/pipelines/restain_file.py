"""One image or one slide, restained."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from ..core.errors import InputError
from ..core.images import MAX_SIDE_PX
from ..data.decoding import MAX_FILE_PIXELS
from ..data.pictures import Page, write_pages
from ..slides.opening import open_slide
from ..slides.pyramid import write_pyramid
from ..slides.sampling import tissue_tiles
from ..slides.slide import Slide
from ..slides.stitching import with_blended_overlaps, with_border
from ..translator.translator import Translator
from .restain_settings import RestainSettings

SAMPLED_TILES = 256


@dataclass(frozen=True)
class Restainer:
    """A translator with its style and settings."""

    translator: Translator
    style: Tensor
    settings: RestainSettings

    def write_image(self, pages: list[Page], out: Path, source: Tensor | None = None) -> None:
        write_pages([p if p.pixels is None else p.with_pixels(self._whole(p.pixels, source)) for p in pages], out)

    def write_slide(self, path: Path, out: Path) -> None:
        with named_slide(path) as slide:
            left, top, width, height = slide.bounds
            change = self._change(self.translator.source_of(representative_pixels(slide, 1)))
            stitched = with_border if is_per_pixel(self.translator) else with_blended_overlaps
            read = stitched(
                lambda x, y, wide, tall: slide.read(0, left + x, top + y, wide, tall), change, width, height
            )
            write_pyramid(out, read, width, height, self.settings.of(slide.mpp), self.settings.lossless)

    def _whole(self, pixels: np.ndarray, source: Tensor | None) -> np.ndarray:
        change, (height, width) = self._change(source), pixels.shape[:2]
        if is_per_pixel(self.translator):
            return change(pixels)
        scale = np.iinfo(pixels.dtype).max // 255  # windows are blended in 8 bits
        rgb, result = (pixels[..., :3] // scale).astype(np.uint8), pixels.copy()
        read = with_blended_overlaps(lambda x, y, wide, tall: rgb[y : y + tall, x : x + wide], change, width, height)
        result[..., :3] = read(0, 0, width, height).astype(pixels.dtype) * scale
        return result

    def _change(self, source: Tensor | None) -> Callable[[np.ndarray], np.ndarray]:
        return lambda pixels: self.translator(pixels, self.style, source=source, strength=self.settings.strength)


def is_per_pixel(translator: Translator) -> bool:
    return translator.description.architecture.traits.per_pixel


def representative_pixels(slide: Slide, downsample: float) -> np.ndarray:
    """All of a small slide, so that it is restained exactly as an image would be, or else tiles of its tissue."""
    left, top, width, height = slide.bounds
    if downsample > 1 or width * height > MAX_FILE_PIXELS // 4 or max(width, height) > MAX_SIDE_PX:
        tiles = [
            np.asarray(tile)
            for _, tile in tissue_tiles(slide, downsample, 128, SAMPLED_TILES, np.random.default_rng(0))
        ]
        if tiles:
            return np.stack(tiles)
        width, height = min(width, 2048), min(height, 2048)
    return slide.read(0, left, top, width, height)


@contextmanager
def named_slide(path: Path) -> Iterator[Slide]:
    """An open slide, whose errors name it."""
    try:
        with open_slide(str(path)) as slide:
            yield slide
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
