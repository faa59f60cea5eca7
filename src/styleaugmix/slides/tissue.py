"""Telling H&E tissue from glass, pen and black edges."""

import numpy as np
from PIL import Image

_LEAST_TISSUE_SHARE, _MOST_INK_SHARE = 0.5, 0.02
# In grey levels. Tinted glass is flatter than the faintest tissue.
_LEAST_TEXTURE = 1.0


def tissue_and_ink(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two masks for an image that is coarse enough, about 8 µm/px, for single nuclei to be averaged out."""
    r, g, b = np.moveaxis(pixels, -1, 0).astype(np.int16, order="C")
    high, low = np.maximum(np.maximum(r, g), b), np.minimum(np.minimum(r, g), b)
    green_or_blue = (g - r > 12) | ((r < 25) & (b > 80))
    black = (high < 30) | ((high < 110) & (high - low < 12))
    red = r - np.maximum(g, b) > 115
    ink = green_or_blue | black | red
    # Both stains absorb green most. Going by that, and not by darkness, keeps faint tissue.
    return (r + b - 2 * g >= 8) & (r - g > -12) & ~ink, ink


def is_tissue_tile(tile: Image.Image) -> bool:
    coarse = np.asarray(tile.reduce(max(1, tile.width // 16)))
    tissue, ink = tissue_and_ink(coarse)
    enough = tissue.mean() >= _LEAST_TISSUE_SHARE and ink.mean() <= _MOST_INK_SHARE
    return bool(enough and np.asarray(tile.getchannel("G"))[::2, ::2].std() >= _LEAST_TEXTURE)


def looks_fluorescent(overview: np.ndarray) -> bool:
    """Light on a dark ground, where brightfield is the reverse."""
    sample = overview[::4, ::4]
    return bool(
        (sample.mean(2) < 60).mean() > 0.5
        and (sample.min(2) > 170).mean() < 0.01
        and tissue_and_ink(sample)[0].mean() < 0.1
    )
