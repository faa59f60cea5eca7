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
    lines, columns = crop or height, crop or width
    results = np.empty((len(warps), channels * lines * columns), images.dtype)
    together = channels if interleaved or channels == 3 else 1
    room = np.empty(columns, np.uint32), np.zeros(columns + (width + 1) * together, float32)
    warper = _warper(blend, images.dtype.kind != "f", together, interleaved)
    warper(pixels, results, warps, *room, count, len(warps), channels // together, height, width, lines, columns)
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
def _warper(blend: bool, whole: bool, together: int, interleaved: bool) -> Any:
    """The channels that go `together` share the work of finding their pixel."""
    to_nearest, channels, step = 0.0 if blend else 0.5, uint64(together), uint64(together if interleaved else 1)

    @compiled
    def warp(
        pixels: Any, out: Any, matrices: Any, places: Any, work: Any,
        count: int, total: int, groups: int, height: int, width: int, lines: int, columns: int,
    ) -> None:  # fmt: skip
        sources = carray(pixels, (count * groups, together * height * width))
        results, warps = carray(out, (total * groups, together * lines * columns)), carray(matrices, (total, 2, 3))
        numbers = carray(work, columns + (width + 1) * together)
        lefts, fractions, row = carray(places, columns), numbers[:columns], numbers[columns:]
        channel, result_channel = (
            uint64(1 if interleaved else height * width),
            uint64(1 if interleaved else lines * columns),
        )
        for n in range(total * groups):
            matrix, source, result = warps[n // groups], sources[n % (count * groups)], results[n]
            if n >= count * groups and _are_equal(matrix, warps[n // groups - count]):  # both views share this warp
                for e in range(uint64(len(result))):
                    result[e] = results[n - count * groups, e]
                continue
            scale_x, scale_y = matrix[0, 0] + matrix[0, 1], matrix[1, 0] + matrix[1, 1]
            column_step, line_step = (step, uint64(columns) * step) if matrix[0, 0] else (uint64(lines) * step, step)
            for column in range(columns):
                x = _source(column, columns, width, scale_x, matrix[0, 2]) + to_nearest
                lefts[column], fractions[column] = int(x), x - int(x)
            for line in range(lines):
                y = _source(line, lines, height, scale_y, matrix[1, 2]) + to_nearest
                above, start = uint64(int(y) * width), uint64(line) * line_step
                if not blend:
                    for at in range(uint64(columns)):
                        for k in range(channels):
                            nearest = source[step * (above + lefts[at]) + k * channel]
                            result[start + at * column_step + k * result_channel] = nearest
                    continue
                below, down = above + uint64(width if y < height - 1 else 0), float32(y - int(y))
                for at in range(uint64(width)):
                    for k in range(channels):
                        upper = float32(source[step * (above + at) + k * channel])
                        lower = float32(source[step * (below + at) + k * channel])
                        row[channels * at + k] = upper + down * (lower - upper) + float32(0.5 if whole else 0)
                for at in range(uint64(columns)):
                    left, fraction, to = channels * lefts[at], fractions[at], start + at * column_step
                    for k in range(channels):
                        value = row[left + k] + fraction * (row[left + channels + k] - row[left + k])
                        if whole:
                            result[to + k * result_channel] = np.int32(value)
                        else:
                            result[to + k * result_channel] = value

    return warp
