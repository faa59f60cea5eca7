"""Telling H&E tissue from glass, pen and black edges. Thresholds are in grey levels."""

import numpy as np
from PIL import Image, ImageChops

_LEAST_TISSUE_SHARE, _MOST_INK_SHARE = 0.5, 0.02
_FAINT_STAIN, _CLEAR_STAIN = 8, 30
# Glass can be as pink as faint tissue, but it is flatter.
_LEAST_TEXTURE = 2


def overview_tissue(overview: np.ndarray) -> np.ndarray:
    """Where a whole slide's overview may show tissue. The slide's own glass is left out, whatever its tint."""
    stain, ink = _stain_and_ink(overview)
    tissue = (stain >= _FAINT_STAIN) & ~ink
    if (pale := (stain < _CLEAR_STAIN) & (overview[..., 1] > 170)).any():
        green = overview[..., 1].astype(np.int16)
        glass = pale & (abs(green - np.percentile(green[pale], 90)) <= 2)
        tissue &= ~glass
    return tissue


def is_tissue_tile(tile: Image.Image) -> bool:
    cell = max(2, tile.width // 16)
    stain, ink = _stain_and_ink(np.asarray(tile.reduce(cell)))
    tissue = (stain >= _CLEAR_STAIN) & ~ink
    if tissue.mean() < _LEAST_TISSUE_SHARE:
        green = tile.getchannel("G")
        texture = np.asarray(ImageChops.difference(green, ImageChops.offset(green, 2, 2)).reduce(cell))
        tissue |= (stain >= _FAINT_STAIN) & (texture >= _LEAST_TEXTURE) & ~ink
    return bool(tissue.mean() >= _LEAST_TISSUE_SHARE and ink.mean() <= _MOST_INK_SHARE)


def looks_fluorescent(overview: np.ndarray) -> bool:
    """Light on a dark ground, where brightfield is the reverse. Pure white is unscanned, and says nothing."""
    scanned = overview[overview.min(2) < 255][None]
    if not scanned.size:
        return False
    stain, ink = _stain_and_ink(scanned)
    brightfield = (scanned.min(2) > 170) | ((stain >= _FAINT_STAIN) & ~ink & (scanned[..., 0] > 60))
    return bool((scanned.mean(2) < 60).mean() > 0.5 and brightfield.mean() < 0.05)


def _stain_and_ink(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For an image coarse enough, about 8 µm/px, that single nuclei are averaged out."""
    r, g, b = np.moveaxis(pixels, -1, 0).astype(np.int16, order="C")
    high, low = np.maximum(np.maximum(r, g), b), np.minimum(np.minimum(r, g), b)
    green_or_blue = (g - r > 12) | ((r < 25) & (b > 80))
    black = (high < 30) | ((high < 110) & (high - low < 12))
    red = r - np.maximum(g, b) > 115
    # Both stains absorb green most. Going by that, and not by darkness, keeps faint tissue.
    return r + b - 2 * g, green_or_blue | black | red
