"""The compact generator's pixel map as one fused CPU pass, compiled by Numba at first use."""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload, register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy import float32, uint64

from . import pixel_map
from .pixel_map import COEFFICIENTS, restain_pixel, soften, unit_clip

# No disk cache: Numba's is made of pickles, and fails where the install and the home folder are read-only.
_OPTIONS: Any = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INTERNAL: Any = _OPTIONS | {"no_cpython_wrapper": True}
_INLINED: Any = _INTERNAL | {"forceinline": True}
# An image goes through in strips of about this many pixels, which stay in the processor's cache.
_STRIP_PIXELS = 4096

overload(torch.minimum, _INLINED, strict=False)(lambda a, b: lambda a, b: a if a < b else b)
overload(torch.maximum, _INLINED, strict=False)(lambda a, b: lambda a, b: a if a > b else b)
overload(torch.clamp, _INLINED, strict=False)(lambda x, lo, hi: lambda x, lo, hi: lo if x < lo else hi if x > hi else x)
for _function in (soften, unit_clip, pixel_map.tissue_share, pixel_map.dot, pixel_map.blend, restain_pixel):
    register_jitable(**_INLINED)(_function)


def apply_map(source: np.ndarray, coefficients: np.ndarray, strength: float, white: float) -> np.ndarray:
    """Restain NCHW images of uint8, uint16 or float32, keeping their dtype and memory layout."""
    count, _, height, width = source.shape
    interleaved = source.strides[1] < source.strides[3]
    source = np.ascontiguousarray(source.transpose(0, 2, 3, 1) if interleaved else source)
    result = np.empty_like(source)
    rows = max(8, _STRIP_PIXELS // width)
    before, after = np.zeros((2, 3, (min(rows, height) + 2) * (width + 2) + 2), float32)
    _kernel(interleaved)(
        source.reshape(count, -1), result.reshape(count, -1), height, width, rows, white, 0.5 * (white > 1),
        np.ascontiguousarray(coefficients), float(strength), before, after.ravel(),
    )  # fmt: skip
    return result.transpose(0, 3, 1, 2) if interleaved else result


@cache
def _kernel(interleaved: bool) -> Any:
    """One kernel for each layout, since only a constant step between pixels can be vectorised.

    Indices are unsigned for the same reason: the check for negative ones would stand in the way.
    """
    one, three, step = uint64(1), uint64(3), uint64(3 if interleaved else 1)

    @numba.njit(nogil=True, **_OPTIONS)
    def restain(
        sources: Any, results: Any, height: int, width: int, rows: int, white: float, rounding: float,
        coefficients: Any, strength: float, before: Any, after: Any,
    ) -> None:  # fmt: skip
        columns, channel = uint64(width), one if interleaved else uint64(height * width)
        stride, scale = uint64(width + 2), float32(1 / white)
        for n in range(sources.shape[0]):
            for top in range(0, height, rows):
                count = rows if top + rows < height else height - top
                # The strip gets a border of one pixel, which repeats the edge where the image ends.
                for row in range(count + 2):
                    y = top + row - 1
                    start = uint64((0 if y < 0 else y if y < height else height - 1) * width)
                    at = uint64(row * (width + 2) + 1)
                    for x in range(columns):
                        for k in range(three):
                            before[k, at + x] = float32(sources[n, step * (start + x) + k * channel]) * scale
                    for k in range(three):
                        before[k, at - one] = before[k, at]
                        before[k, at + columns] = before[k, at + columns - one]
                _map_strip(before, after, uint64(count) * stride, stride, coefficients[n], float32(strength))
                for row in range(count):
                    start, at = uint64((top + row) * width), uint64(row * (width + 2))
                    for x in range(columns):
                        for k in range(three):
                            value = after[three * (at + x) + k] * float32(white) + float32(rounding)
                            results[n, step * (start + x) + k * channel] = value

    return restain


@register_jitable(**_INLINED)
def _blurred(plane: Any, at: Any, stride: Any) -> Any:
    one, two = uint64(1), uint64(2)
    middle, below = at + stride, at + stride + stride
    return soften(
        soften(plane[at], plane[middle], plane[below]),
        soften(plane[at + one], plane[middle + one], plane[below + one]),
        soften(plane[at + two], plane[middle + two], plane[below + two]),
    )


@numba.njit(**_INTERNAL)
def _map_strip(before: Any, after: Any, length: Any, stride: Any, coefficients: Any, strength: Any) -> None:
    # Read once, since the compiler cannot tell that the loop's writes leave them alone.
    c: Any = to_fixed_tuple(coefficients, COEFFICIENTS)  # type: ignore[call-arg]
    r, g, b = before[0], before[1], before[2]
    for at in range(length):
        centre = at + stride + uint64(1)
        blurred = _blurred(r, at, stride), _blurred(g, at, stride), _blurred(b, at, stride)
        pixel = restain_pixel(c, strength, (r[centre], g[centre], b[centre]), blurred)
        # One interleaved output leaves the compiler few enough overlaps to rule out.
        out = at * uint64(3)
        after[out], after[out + uint64(1)], after[out + uint64(2)] = pixel
