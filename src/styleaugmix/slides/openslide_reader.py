"""Local slides, through OpenSlide."""

import numpy as np
import openslide
from PIL import Image

from ..core.errors import InputError
from .slide import Level, Slide, damaged_tile

# Enough for three rows of blocks of a wide slide, so that overlapping reads decode each block once.
_CACHE_BYTES = 384 << 20


class OpenSlideReader(Slide):
    def __init__(self, path: str) -> None:
        try:
            self._slide = slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise InputError(f"It is truncated or damaged ({error}). Copy or download it again.") from error
        slide.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
        properties = slide.properties
        levels = [
            Level(*size, slide.level_downsamples[n], int(properties.get(f"openslide.level[{n}].tile-width", 256)))
            for n, size in enumerate(slide.level_dimensions)
        ]
        super().__init__(levels, float(properties.get(openslide.PROPERTY_NAME_MPP_X, 0)))

    @staticmethod
    def reads(path: str) -> bool:
        # OpenSlide takes a tiled OME-TIFF for a plain one, and would miss its levels and its spacing.
        return not path.lower().endswith((".ome.tif", ".ome.tiff")) and bool(openslide.OpenSlide.detect_format(path))

    def read_stored(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        scale = self.levels[level].downsample
        try:
            region = self._slide.read_region((round(x * scale), round(y * scale)), level, (width, height))
        except openslide.OpenSlideError as error:
            raise damaged_tile(error) from error
        if np.asarray(region.getchannel("A")).min() < 255:
            region = Image.composite(region, Image.new("RGBA", region.size, "white"), region)
        return np.frombuffer(region.tobytes("raw", "RGB"), np.uint8).reshape(height, width, 3)

    def close(self) -> None:
        self._slide.close()
