"""What the compact generator does to one pixel.

These functions are plain arithmetic. PyTorch runs them on whole planes, with gradients and on any device,
and `kernel.py` compiles the same ones for single numbers. Constants are float32 because Numba would
otherwise widen everything to float64.
"""

from typing import Any

import torch
from numpy import float32

Value = Any  # a number under Numba, a plane under PyTorch
Pixel = tuple[Value, Value, Value]

# Where each group of an image's coefficients starts.
UNITS = 6
AFFINE = 0  # a row of weights on (r, g, b, 1) for each output channel
BENDS = AFFINE + 4 * 3  # the same for each unit
BEND_COLOURS = BENDS + 4 * UNITS  # the colour that each unit adds
GLASS_SHIFT = BEND_COLOURS + 3 * UNITS
SHARPNESS = GLASS_SHIFT + 3
COEFFICIENTS = SHARPNESS + 1


def _constants(*numbers: float) -> list[Value]:
    return [float32(number) for number in numbers]


# Glass is bright and nearly grey. A pixel turns into tissue gradually as it gets darker or more coloured.
_GLASS_DARKEST, _GLASS_SPREAD = _constants(215 / 255, 8 / 255)
_PER_DARKNESS, _PER_SPREAD = _constants(255 / 50, 255 / 28)
_ZERO, _QUARTER, _ONE, _THREE = _constants(0, 0.25, 1, 3)


def soften(before: Value, here: Value, after: Value) -> Value:
    """One direction of the 3x3 binomial blur."""
    return (before + here + here + after) * _QUARTER


def tissue_share(r: Value, g: Value, b: Value) -> Value:
    """0 for glass and 1 for tissue."""
    low = torch.minimum(torch.minimum(r, g), b)
    high = torch.maximum(torch.maximum(r, g), b)
    distance = torch.maximum((low - _GLASS_DARKEST) * -_PER_DARKNESS, (high - low - _GLASS_SPREAD) * _PER_SPREAD)
    share = unit_clip(distance)
    return share * share * (-share - share + _THREE)


def unit_clip(value: Value) -> Value:
    return torch.clamp(value, _ZERO, _ONE)


def dot(c: Value, at: int, r: Value, g: Value, b: Value) -> Value:
    return c[at + 3] + c[at] * r + c[at + 1] * g + c[at + 2] * b


def restain_pixel(c: Value, strength: Value, pixel: Pixel, blurred: Pixel) -> Pixel:
    """Apply the coefficients `c` to a pixel in 0 to 1."""
    r0, g0, b0 = pixel
    r = r0 + c[SHARPNESS] * (r0 - blurred[0])
    g = g0 + c[SHARPNESS] * (g0 - blurred[1])
    b = b0 + c[SHARPNESS] * (b0 - blurred[2])

    red, green, blue = dot(c, AFFINE, r, g, b), dot(c, AFFINE + 4, r, g, b), dot(c, AFFINE + 8, r, g, b)
    for unit in range(UNITS):
        bend = abs(dot(c, BENDS + 4 * unit, r, g, b))
        at = BEND_COLOURS + 3 * unit
        red, green, blue = red + c[at] * bend, green + c[at + 1] * bend, blue + c[at + 2] * bend

    # The glass guarantee: whatever the coefficients, glass gets only its own small, bounded shift.
    tissue = tissue_share(r0, g0, b0)
    return (
        blend(r0, blend(r0 + c[GLASS_SHIFT], red, tissue), strength),
        blend(g0, blend(g0 + c[GLASS_SHIFT + 1], green, tissue), strength),
        blend(b0, blend(b0 + c[GLASS_SHIFT + 2], blue, tissue), strength),
    )


def blend(start: Value, end: Value, share: Value) -> Value:
    return start + (unit_clip(end) - start) * share
