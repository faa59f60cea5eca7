"""Local slides that must be stitched, or are no TIFF, through OpenSlide."""

import re

import numpy as np
import openslide
from PIL import Image

from ..core.errors import InputError
from .colours import from_ycbcr, looks_like_ycbcr
from .slide import Box, Level, Slide, damaged_tile

# Enough for three rows of blocks of a wide slide, so that overlapping reads decode each block once.
_CACHE_BYTES = 384 << 20
_DICOM_JPEG_2000 = ("1.2.840.10008.1.2.4.90", "1.2.840.10008.1.2.4.91")
_PROBE_PX, _PROBES_A_SIDE = 128, 5


def vendor_of(path: str) -> str | None:
    """OpenSlide's name for the file's format, if it knows it."""
    return openslide.OpenSlide.detect_format(path)


class OpenSlideReader(Slide):
    def __init__(self, path: str) -> None:
        try:
            self._slide = slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise _refusal(str(error), vendor_of(path)) from error
        slide.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
        properties = slide.properties
        levels = [
            Level(*size, slide.level_downsamples[n], int(properties.get(f"openslide.level[{n}].tile-width", 256)))
            for n, size in enumerate(slide.level_dimensions)
        ]
        bounds = [properties.get(f"openslide.bounds-{name}", "") for name in Box._fields]
        super().__init__(
            levels,
            float(properties.get(openslide.PROPERTY_NAME_MPP_X, 0)),
            self._region(0, 0, 0, 0, 0).info.get("icc_profile"),
            Box(*(max(0, int(value)) for value in bounds)) if all(bounds) else None,
        )
        # Converters copy Aperio's YCbCr blocks into DICOM, under a label that makes OpenSlide read them as RGB.
        self._is_ycbcr = properties.get("dicom.TransferSyntaxUID") in _DICOM_JPEG_2000 and self._holds_ycbcr()

    def read_stored(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        region = self._region(level, x, y, width, height)
        alpha = region.getchannel("A")
        if self._is_ycbcr:
            region = Image.fromarray(from_ycbcr(np.asarray(region)[..., :3]))
        if np.asarray(alpha).min() < 255:
            region = Image.composite(region, Image.new(region.mode, region.size, "white"), alpha)
        return np.frombuffer(region.tobytes("raw", "RGB"), np.uint8).reshape(height, width, 3)

    def close(self) -> None:
        self._slide.close()

    def _region(self, level: int, x: int, y: int, width: int, height: int) -> Image.Image:
        scale = self._slide.level_downsamples[level]
        try:
            return self._slide.read_region((round(x * scale), round(y * scale)), level, (width, height))
        except openslide.OpenSlideError as error:
            raise damaged_tile(error) from error

    def _holds_ycbcr(self) -> bool:
        last, steps = self.levels[-1], np.arange(_PROBES_A_SIDE) / _PROBES_A_SIDE
        places = [(int(x), int(y)) for x in steps * last.width for y in steps * last.height]
        probes = (self._region(len(self.levels) - 1, x, y, _PROBE_PX, _PROBE_PX) for x, y in places)
        pixels = np.stack([np.asarray(probe) for probe in probes])
        scanned = pixels[pixels[..., 3] == 255][:, :3]
        return bool(scanned.size) and looks_like_ycbcr(scanned)


def _refusal(cause: str, vendor: str | None) -> InputError:
    if vendor == "dicom" and "No pyramid levels" in cause:
        return InputError(
            "OpenSlide takes no file of its DICOM series for a level, going by their image type (ImageType). "
            "Add the series' VOLUME files, or convert the slide again with a standard image type."
        )
    if re.search(r"(?i)unsupported|not supported|expected|ImageType|can't (read|handle) .*(compression|plane)", cause):
        return InputError(f"OpenSlide does not read this variant of its format ({cause}). Convert it to OME-TIFF.")
    return InputError(f"It is truncated or damaged, or lacks one of its files ({cause}). Copy or download it again.")
