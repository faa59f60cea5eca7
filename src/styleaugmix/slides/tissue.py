"""Telling H&E tissue from glass, pen and black edges. Thresholds are in grey levels."""

import numpy as np
from PIL import Image, ImageChops

NO_TISSUE = "No tile of it is H&E tissue: it is blank, inked, too small or otherwise stained. Leave it out."

_LEAST_TISSUE_SHARE, _MOST_INK_SHARE, _LEAST_GRID_SHARE = 0.5, 0.02, 0.1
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


def is_clean_tissue(tiles: np.ndarray) -> np.ndarray:
    """Which of some uint8 NHWC tiles are fit to learn a stain from: mostly tissue, and free of ink."""
    tissue, ink = _shares(tiles)
    return (tissue >= _LEAST_TISSUE_SHARE) & (ink <= _MOST_INK_SHARE)


def holds_tissue(tiles: np.ndarray) -> np.ndarray:
    """Which of some uint8 NHWC tiles belong to a grid that misses no tissue: its rim, fat and inked margins too."""
    tissue, ink = _shares(tiles)
    return tissue >= np.maximum(_LEAST_GRID_SHARE, ink)


def _shares(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, height, width = tiles.shape[:3]
    cell = max(2, min(height, width) // 16)
    column = Image.fromarray(tiles[:, : height - height % cell].reshape(-1, width, 3))
    stain, ink = _stain_and_ink(np.asarray(column.reduce(cell)))
    green = column.getchannel("G")
    texture = np.asarray(ImageChops.difference(green, ImageChops.offset(green, 2, 2)).reduce(cell))
    tissue = ((stain >= _CLEAR_STAIN) | ((stain >= _FAINT_STAIN) & (texture >= _LEAST_TEXTURE))) & ~ink
    return tissue.reshape(count, -1).mean(1), ink.reshape(count, -1).mean(1)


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
