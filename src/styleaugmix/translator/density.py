"""The coordinates in which the compact generator sees a pixel: its optical density, and two of colour.

More of one stain raises the density, and leaves the colour coordinates about alone, as they are per unit of density.
"""

import math
from typing import Any

Value = Any  # a tensor, or the `Lanes` with which the CPU kernel is compiled
Pixel = tuple[Value, Value, Value]

LEVEL = 1 / 255
# Glass is at least this bright, and its channels differ by at most this much.
GLASS_DARKEST, GLASS_SPREAD = 215 * LEVEL, 8 * LEVEL
_RED, _GREEN, _BLUE = 0.299, 0.587, 0.114  # their shares of brightness, as in ITU-R BT.601
# Stray light keeps the density of black finite, and the floor keeps the colour of glass so.
_FLARE, _FLOOR = 0.06, 0.08
_DENSEST = math.log((1 + _FLARE) / _FLARE)


def brightness_of(pixel: Pixel) -> Value:
    return _RED * pixel[0] + _GREEN * pixel[1] + _BLUE * pixel[2]


def extremes_of(pixel: Pixel) -> tuple[Value, Value]:
    """The lowest channel and the highest."""
    red, green, blue = pixel
    return red.clamp(max=green).clamp(max=blue), red.clamp(min=green).clamp(min=blue)


def colour_of(pixel: Pixel) -> tuple[Value, Value]:
    """Warmth, which runs from haematoxylin's blue to eosin's red, and purple, which both have against green."""
    red, green, blue = pixel
    return red - blue, 0.5 * (red + blue) - green


def offsets_of(warmth: Value, purple: Value) -> Pixel:
    """How far each channel of a colour lies from its brightness."""
    green = (_BLUE - _RED) / 2 * warmth - (_RED + _BLUE) * purple
    between = green + purple
    return between + 0.5 * warmth, green, between - 0.5 * warmth


def to_density(brightness: Value) -> Value:
    return math.log(1 + _FLARE) - (brightness + _FLARE).log()


def to_brightness(density: Value) -> Value:
    return (1 + _FLARE) * (-density.clamp(0.0, _DENSEST)).exp() - _FLARE


def colour_unit(brightness: Value, density: Value) -> Value:
    """How much colour one unit of a stain shows at this density."""
    return (brightness + _FLARE) * (density + _FLOOR)
