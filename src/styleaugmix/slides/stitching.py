"""Restaining any region of a huge image so that neighbouring regions meet without a seam."""

from collections.abc import Callable
from functools import lru_cache
from itertools import groupby

import numpy as np

from .pyramid import ReadRegion

Change = Callable[[np.ndarray], np.ndarray]

_WINDOW_PX, _OVERLAP_PX, _WINDOWS_AT_ONCE = 256, 64, 8


def with_border(read: ReadRegion, change: Change, width: int, height: int) -> ReadRegion:
    """For a change that looks one pixel around. The result equals that of changing the whole image."""

    def region(x: int, y: int, wide: int, tall: int) -> np.ndarray:
        left, top = max(0, x - 1), max(0, y - 1)
        bordered = read(left, top, min(width, x + wide + 1) - left, min(height, y + tall + 1) - top)
        return change(bordered)[y - top :, x - left :][:tall, :wide]

    return region


def with_blended_overlaps(read: ReadRegion, change: Change, width: int, height: int) -> ReadRegion:
    """For a change that normalises each window of a batch by itself. Windows lie on a grid, and fade together."""
    stride = _WINDOW_PX - _OVERLAP_PX
    ramp = np.minimum(np.arange(1, _WINDOW_PX + 1), _OVERLAP_PX).astype(np.float32)
    fade = np.outer(*[np.minimum(ramp, ramp[::-1])] * 2)[:, :, None]

    batch_px = stride * _WINDOWS_AT_ONCE

    @lru_cache(5 * (width // batch_px + 1))  # the rows of windows that one row of output tiles touches
    def batch(first: int, top: int) -> list[np.ndarray]:
        lefts, tall = range(first, min(first + batch_px, max(1, width - _OVERLAP_PX)), stride), height - top
        windows = [read(left, top, min(_WINDOW_PX, width - left), min(_WINDOW_PX, tall)) for left in lefts]
        return [result for _, alike in groupby(windows, np.shape) for result in change(np.stack(list(alike)))]

    def window(left: int, top: int) -> np.ndarray:
        return batch(left - left % batch_px, top)[left % batch_px // stride]

    def starts(begin: int, length: int, side: int) -> range:
        first = max(0, (begin - _WINDOW_PX) // stride + 1) * stride
        return range(first, min(begin + length, max(1, side - _OVERLAP_PX)), stride)

    def region(x: int, y: int, wide: int, tall: int) -> np.ndarray:
        total, weight = np.zeros((tall, wide, 3), np.float32), np.zeros((tall, wide, 1), np.float32)
        for top in starts(y, tall, height):
            for left in starts(x, wide, width):
                pixels = window(left, top)
                rows = slice(max(0, y - top), min(pixels.shape[0], y + tall - top))
                columns = slice(max(0, x - left), min(pixels.shape[1], x + wide - left))
                there = np.s_[
                    rows.start + top - y : rows.stop + top - y, columns.start + left - x : columns.stop + left - x
                ]
                total[there] += pixels[rows, columns] * fade[rows, columns]
                weight[there] += fade[rows, columns]
        return (total / weight).round().astype(np.uint8)

    return region
