"""A whole slide in one small image, and which places of a grid it shows tissue in."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..data.profiles import to_srgb
from .slide import Slide
from .tissue import looks_fluorescent, overview_tissue

_PIECE_PX = 2048


@dataclass(frozen=True)
class Overview:
    pixels: np.ndarray
    """The slide's scanned area, as uint8 sRGB."""
    downsample: float

    @classmethod
    def read(cls, slide: Slide, level: int, shrink: int) -> "Overview":
        """That level, made `shrink` times smaller piece by piece, so that any level fits in memory."""
        downsample = slide.levels[level].downsample
        left, top, width, height = (round(value / downsample) for value in slide.bounds)
        width, height, step = max(1, width), max(1, height), shrink * math.ceil(_PIECE_PX / shrink)
        image = Image.new("RGB", (math.ceil(width / shrink), math.ceil(height / shrink)))
        for y in range(0, height, step):
            for x in range(0, width, step):
                piece = slide.read_stored(level, left + x, top + y, min(step, width - x), min(step, height - y))
                image.paste(Image.fromarray(piece).reduce(shrink), (x // shrink, y // shrink))
        return cls(np.asarray(to_srgb(image, slide.profile)), downsample * shrink)

    def tissue_shares(self, columns: int, rows: int, pitch: tuple[float, float]) -> np.ndarray:
        """How much of each place of a grid may be tissue, from 0 to 1. The pitch is in pixels of level 0."""
        if looks_fluorescent(self.pixels):
            raise InputError("It is light on a dark ground, like fluorescence, and not H&E. Leave it out.")
        box = (0, 0, columns * pitch[0] / self.downsample, rows * pitch[1] / self.downsample)
        mask = Image.fromarray(overview_tissue(self.pixels).astype(np.uint8) * 255)
        mask = mask.crop((0, 0, math.ceil(box[2]) + 1, math.ceil(box[3]) + 1))  # which pads where the grid overhangs
        return np.asarray(mask.resize((columns, rows), Image.Resampling.BOX, box)) / 255
