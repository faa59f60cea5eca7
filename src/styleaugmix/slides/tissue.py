"""Telling H&E tissue from glass, pen and black edges. Thresholds are in grey levels.

A tile is judged in sixteen by sixteen cells, which at 1 µm/px are coarse enough to average out single nuclei.
"""

import numpy as np
from PIL import Image, ImageChops

NO_TISSUE = "No tile of it is H&E tissue: it is blank, inked, too small or otherwise stained. Leave it out."

_LEAST_TISSUE_SHARE, _MOST_INK_SHARE, _LEAST_GRID_SHARE = 0.5, 0.02, 0.1
_FAINT_STAIN, _CLEAR_STAIN = 8, 30
# Glass can be as pink as faint tissue, but it is flatter.
_LEAST_TEXTURE = 2
# Ink can have the colour of haematoxylin or of blood, but has only a scanner's noise within and between cells.
_MOST_INK_TEXTURE, _MOST_INK_RANGE, _LEAST_INK_STAIN = 5, 4, 40


def overview_tissue(overview: np.ndarray) -> np.ndarray:
    """Where a whole slide's overview may show tissue. The slide's own glass is left out, whatever its tint."""
    r, g, b = _channels(overview)
    stain = _stain(r, g, b)
    tissue = (stain >= _FAINT_STAIN) & ~_is_never_tissue(r, g, b)
    if (pale := (stain < _CLEAR_STAIN) & (g > 170)).any():
        tissue &= ~(pale & (abs(g - int(np.percentile(g[pale], 90))) <= 2))
    return tissue


def is_clean_tissue(tiles: np.ndarray) -> np.ndarray:
    """Which of some uint8 NHWC tiles are fit to learn a stain from: mostly tissue, and free of ink."""
    tissue, ink = _shares(tiles)
    return (tissue >= _LEAST_TISSUE_SHARE) & (ink <= _MOST_INK_SHARE)


def holds_tissue(tiles: np.ndarray) -> np.ndarray:
    """Which of some uint8 NHWC tiles belong to a grid that misses no tissue: its rim, fat and inked margins too."""
    return _shares(tiles)[0] >= _LEAST_GRID_SHARE


def looks_fluorescent(overview: np.ndarray) -> bool:
    """Light on a dark ground, where the light is neither glass nor H&E. Pure white is unscanned, and says nothing."""
    r, g, b = _channels(overview)
    low, high = np.minimum(np.minimum(r, g), b), np.maximum(np.maximum(r, g), b)
    scanned = low < 255
    if 2 * (r + g + b < 180).sum() <= scanned.sum():
        return False
    # Some scanners leave black around the tissue, which may be any small share of the slide.
    stained = (_stain(r, g, b) >= _FAINT_STAIN) & (r > 60) & (low > 30) & ~_is_never_tissue(r, g, b)
    brightfield = (scanned & ((low > 170) | stained)).sum()
    return bool(brightfield <= min(0.05 * scanned.sum(), 0.6 * (scanned & (high > 60)).sum()))


def _shares(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's share of tissue, and of ink."""
    count, height, width = tiles.shape[:3]
    cell = max(2, min(height, width) // 16)
    column = Image.fromarray(tiles[:, : height - height % cell].reshape(-1, width, 3))
    green = column.getchannel("G")
    texture = np.asarray(ImageChops.difference(green, ImageChops.offset(green, 2, 2)).reduce(cell))
    texture = texture.reshape(count, height // cell, -1)
    r, g, b = _channels(np.asarray(column.reduce(cell)).reshape(*texture.shape, 3))

    stain = _stain(r, g, b)
    tissue = (stain >= _CLEAR_STAIN) | ((stain >= _FAINT_STAIN) & (texture >= _LEAST_TEXTURE))
    flat = (texture <= _MOST_INK_TEXTURE) & (_highest_nearby(g) + _highest_nearby(-g) <= _MOST_INK_RANGE)
    eosin = (r >= b) & (g >= 60) & (3 * (b - g) >= r - g)  # colloid and serum are flat too
    flat_ink = flat & (stain >= _LEAST_INK_STAIN) & ~eosin
    ink = flat_ink | _is_never_tissue(r, g, b)
    if ink.any():  # a stroke's rim is not flat, and its colour is a blend
        tissue &= ~_highest_nearby(ink | _highest_nearby(flat_ink))
    return tissue.mean((1, 2)), ink.mean((1, 2))


def _channels(pixels: np.ndarray) -> np.ndarray:
    return np.moveaxis(pixels, -1, 0).astype(np.int16, order="C")


def _stain(r: np.ndarray, g: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Both stains absorb green most. Going by that, and not by darkness, keeps faint tissue."""
    return r + b - 2 * g


def _is_never_tissue(r: np.ndarray, g: np.ndarray, b: np.ndarray) -> np.ndarray:
    high, low = np.maximum(np.maximum(r, g), b), np.minimum(np.minimum(r, g), b)
    green_or_blue = (g - r > 12) | ((r < 25) & (b > 80))
    black = (high < 30) | ((high < 110) & (high - low < 12))
    redder_than_blood = (r - np.maximum(g, b) > 115) & (r > 3 * np.maximum(g, b))
    return green_or_blue | black | redder_than_blood


def _highest_nearby(cells: np.ndarray) -> np.ndarray:
    """The maximum over each cell and its eight neighbours, within each of N x H x W tiles."""
    for _ in range(2):
        grown = cells.copy()
        np.maximum(grown[:, 1:], cells[:, :-1], out=grown[:, 1:])
        np.maximum(grown[:, :-1], cells[:, 1:], out=grown[:, :-1])
        cells = grown.swapaxes(1, 2)
    return cells
