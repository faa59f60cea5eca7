"""The warps of `geometry.py` on a CPU, compiled by Numba at first use.

A warp only scales, shifts and swaps the axes. So each line of the result is a blend of two rows of the image, read at
places that are the same for every line.
"""

from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy import float32, uint64

from ..translator.kernel import as_images, compiled, flat_pixels


def warp(images: np.ndarray, warps: np.ndarray, crop: int | None, blend: bool) -> np.ndarray:
    """Warp NCHW images, keeping their dtype and memory layout. Without `blend`, a pixel is its nearest source."""
    count, channels, height, width = images.shape
    pixels, interleaved = flat_pixels(images)
    together, shape = channels if interleaved else 1, (count, channels, crop or height, crop or width)
    sources = pixels.reshape(count, channels // together, height, width * together)
    results = np.empty((count, channels // together, shape[2] * shape[3] * together), images.dtype)
    places, numbers = np.empty((2, shape[3] * together), np.uint32), np.zeros((2, (width + 1) * together), float32)
    _warper(blend, images.dtype.kind != "f")(sources, results, warps, together, shape[2], shape[3], places, numbers)
    return as_images(results, shape, interleaved)


@register_jitable
def _source(index: int, count: int, side: int, scale: float, shift: float) -> float:
    """Where in a side of the image, in pixels, one of the result's `count` lies. The image is mirrored at its edges."""
    from_start = abs(scale * (2 * index + 1 - count) / side + shift + 1)
    place = (2 - abs(2 - from_start)) * side / 2 - 0.5
    return 0.0 if place < 0 else place if place < side - 1 else side - 1.0


@cache
def _warper(blend: bool, whole: bool) -> Any:
    to_nearest = 0.0 if blend else 0.5

    @compiled
    def warp(
        sources: Any, results: Any, warps: Any, together: int, lines: int, columns: int, places: Any, numbers: Any
    ) -> None:
        count, planes, height, length = sources.shape
        for n in range(count):
            matrix = warps[n % warps.shape[0]]
            scale_x, scale_y = matrix[0, 0] + matrix[0, 1], matrix[1, 0] + matrix[1, 1]
            column_step, line_step = (together, columns * together) if matrix[0, 0] else (lines * together, together)
            for column in range(columns):
                x = _source(column, columns, length // together, scale_x, matrix[0, 2]) + to_nearest
                for k in range(together):
                    at = column * together + k
                    places[0, at], places[1, at], numbers[0, at] = (
                        int(x) * together + k,
                        column * column_step + k,
                        x - int(x),
                    )
            for plane in range(planes):
                for line in range(lines):
                    y = _source(line, lines, height, scale_y, matrix[1, 2]) + to_nearest
                    above, start = uint64(int(y)), uint64(line * line_step)
                    if not blend:
                        for e in range(uint64(places.shape[1])):
                            results[n, plane, start + places[1, e]] = sources[n, plane, above, places[0, e]]
                        continue
                    below, down = uint64(int(y) + (y < height - 1)), float32(y - int(y))
                    for e in range(uint64(length)):
                        upper = float32(sources[n, plane, above, e])
                        numbers[1, e] = upper + down * (float32(sources[n, plane, below, e]) - upper)
                    for e in range(uint64(places.shape[1])):
                        left = numbers[1, places[0, e]]
                        value = left + numbers[0, e] * (numbers[1, places[0, e] + uint64(together)] - left)
                        if whole:
                            results[n, plane, start + places[1, e]] = np.int32(value + float32(0.5))
                        else:
                            results[n, plane, start + places[1, e]] = value

    return warp
