"""The measures of docs/results.md. Images are uint8 NHWC."""

import numpy as np
from samples import is_glass
from skimage.color import rgb2lab

_DIRECTIONS = np.random.default_rng(0).normal(size=(32, 3))
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
_RANKS = (np.arange(200) + 0.5) / 200


def difference(first, second):
    return np.abs(first.astype(np.int16) - second)


def clipped(before, after):
    """The percentage of pixels with all channels in 16 to 239 that get one under 3 or over 252."""
    inside = ((before >= 16) & (before <= 239)).all(-1)
    return 100 * ((after < 3) | (after > 252)).any(-1)[inside].mean()


def new_edges(before, after):
    """The percentage of side-by-side pairs whose largest channel difference passes 3 times itself plus 16."""
    old, new = (difference(images[:, :, 1:], images[:, :, :-1]).max(-1) for images in (before, after))
    return 100 * (new > 3 * old + 16).mean()


def tissue_change(before, after):
    return difference(before, after)[~is_glass(before)].mean()


def glass_change(before, after):
    """The largest change of any channel of any pixel of glass."""
    return difference(before, after)[is_glass(before)].max(initial=0)


def colour_distance(first, second):
    """The sliced Wasserstein distance in Lab between two lists of pixels."""

    def quantiles(pixels):
        along = np.sort(_DIRECTIONS @ rgb2lab(pixels[:: len(pixels) // 4000 | 1]).T)
        return along[:, (_RANKS * along.shape[1]).astype(int)]

    return np.abs(quantiles(first) - quantiles(second)).mean()
