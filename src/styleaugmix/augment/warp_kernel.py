"""The warps of `geometry.py` on a CPU, as machine code.

A warp only scales, shifts and swaps the axes. So each line of the result is a blend of two rows of the image, read at
places that are the same for every line.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import carray
from numba.extending import register_jitable
from numpy import float32, uint64

from ..translator.kernel import as_images, flat_pixels
from ..translator.machine_code import compiled


def warp(images: np.ndarray, warps: np.ndarray, crop: int | None, blend: bool) -> np.ndarray:
    """One result for each warp, with the images' dtype and layout. Without `blend`, a pixel is its nearest source."""
    count, channels, height, width = images.shape
    pixels, interleaved = flat_pixels(images)
    together, lines, columns = channels if interleaved else 1, crop or height, crop or width
    results = np.empty((len(warps), channels * lines * columns), images.dtype)
    places, numbers = np.empty((2, columns * together), np.uint32), np.zeros((2, (width + 1) * together), float32)
    sizes = count, len(warps), channels // together, together, height, width, lines, columns
    _warper(blend, images.dtype.kind != "f")(pixels, results, warps, places, numbers, *sizes)
    return as_images(results, (len(warps), channels, lines, columns), interleaved)


@register_jitable
def _source(index: int, count: int, side: int, scale: float, shift: float) -> float:
    """Where in a side of the image, in pixels, one of the result's `count` lies. The image is mirrored at its edges."""
    from_start = abs(scale * (2 * index + 1 - count) / side + shift + 1)
    place = (2 - abs(2 - from_start)) * side / 2 - 0.5
    return 0.0 if place < 0 else place if place < side - 1 else side - 1.0


@register_jitable
def _are_equal(first: Any, second: Any) -> bool:
    equal = True
    for row in range(2):
        for column in range(3):
            equal &= first[row, column] == second[row, column]
    return equal


@cache
def _warper(blend: bool, whole: bool) -> Any:
    to_nearest = 0.0 if blend else 0.5

    @compiled
    def warp(
        pixels: Any, out: Any, matrices: Any, indices: Any, work: Any,
        count: int, total: int, planes: int, together: int, height: int, width: int, lines: int, columns: int,
    ) -> None:  # fmt: skip
        length = width * together
        sources, warps = carray(pixels, (count, planes, height, length)), carray(matrices, (total, 2, 3))
        results = carray(out, (total, planes, lines * columns * together))
        places, numbers = carray(indices, (2, columns * together)), carray(work, (2, length + together))
        for n in range(total):
            matrix, source = warps[n], sources[n % count]
            if n >= count and _are_equal(matrix, warps[n - count]):  # both views share this warp
                for plane in range(planes):
                    for e in range(uint64(results.shape[2])):
                        results[n, plane, e] = results[n - count, plane, e]
                continue
            scale_x, scale_y = matrix[0, 0] + matrix[0, 1], matrix[1, 0] + matrix[1, 1]
            column_step, line_step = (together, columns * together) if matrix[0, 0] else (lines * together, together)
            for column in range(columns):
                x = _source(column, columns, width, scale_x, matrix[0, 2]) + to_nearest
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
                            results[n, plane, start + places[1, e]] = source[plane, above, places[0, e]]
                        continue
                    below, down = uint64(int(y) + (y < height - 1)), float32(y - int(y))
                    for e in range(uint64(length)):
                        upper = float32(source[plane, above, e])
                        numbers[1, e] = upper + down * (float32(source[plane, below, e]) - upper)
                    for e in range(uint64(places.shape[1])):
                        left = numbers[1, places[0, e]]
                        value = left + numbers[0, e] * (numbers[1, places[0, e] + uint64(together)] - left)
                        if whole:
                            results[n, plane, start + places[1, e]] = np.int32(value + float32(0.5))
                        else:
                            results[n, plane, start + places[1, e]] = value

    return warp
