import math
from functools import cache

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from styleaugmix.datasets.synthetic import HOSPITALS, synthetic_patch

BLOCK = 256


@cache
def tissue_block(number=0):
    return synthetic_patch(HOSPITALS["rose"], number % 2 == 1, np.random.default_rng(number), BLOCK)


def tissue(side):
    blocks = math.ceil(side / BLOCK)
    return np.tile(tissue_block(), (blocks, blocks, 1))[:side, :side].copy()


def write_slide(path, pixels, mpp=1.0):
    """An Aperio slide with levels at 1 and 4."""
    description = "Aperio synthetic" + (f"|MPP = {mpp}" if mpp else "")
    with tifffile.TiffWriter(path) as writer:
        for level in (pixels, np.asarray(Image.fromarray(pixels).reduce(4))):
            writer.write(
                level,
                tile=(BLOCK, BLOCK),
                compression="jpeg",
                subsampling=(1, 1),
                description=description,
                metadata=None,
            )
    return path


def write_large_slide(path, side, downsamples=(1, 4, 16, 32), mpp=0.25, textures=None):
    """An Aperio slide with a disc of tissue. Its blocks repeat, so it is written in seconds at any size."""

    def encoded(pixels):
        return imagecodecs.jpeg8_encode(pixels, level=75, subsampling=(2, 2))

    stained = [encoded(pixels) for pixels in textures or map(tissue_block, range(8))]
    glass = encoded(np.random.default_rng(0).normal(242, 1.5, (BLOCK, BLOCK, 1)).repeat(3, 2).astype(np.uint8))
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for downsample in downsamples:
            size = side // downsample
            centres = (np.arange(math.ceil(size / BLOCK)) + 0.5) * BLOCK / size - 0.5
            inside = (np.hypot(centres[:, None], centres) < 0.4).ravel()
            writer.write(
                (stained[n % len(stained)] if is_tissue else glass for n, is_tissue in enumerate(inside)),
                shape=(size, size, 3), dtype="uint8", tile=(BLOCK, BLOCK), compression="jpeg", photometric="ycbcr",
                subsampling=(2, 2), description=f"Aperio synthetic|MPP = {mpp}", metadata=None,
            )  # fmt: skip
    return path
