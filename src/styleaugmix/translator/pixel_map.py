"""What the compact generator does to one pixel, and the curve with which it takes one stain to another.

PyTorch runs these functions on whole planes, with gradients and on any device, and `kernel.py` compiles the same ones
for a CPU. The guarantees in docs/translators.md come from the limits here, so they hold for any style and any weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .density import (
    GLASS_DARKEST,
    GLASS_SPREAD,
    LEVEL,
    Pixel,
    Value,
    brightness_of,
    colour_of,
    colour_unit,
    extremes_of,
    offsets_of,
    to_brightness,
    to_density,
)
from .stains import RANKS, TINY, Stain

_NARROWEST_PIECE, _FLATTEST_BY_GLASS, _STEEPEST_BY_GLASS = 0.02, 0.05, 7.0
# The least and the most by which a curve multiplies differences, and the most for those of colour, where a higher gain
# would show the noise of JPEG as green and cyan blotches.
_GAINS, _RESTRAINED_GAINS = (0.2, 5.0, 2.5), (0.3, 2.4, 1.3)
_FURTHEST_STRETCHED = 0.45
_WHITE_SHIFT, _GLASS_SHIFT, _GLASS_TINT, _BLACK = 12 * LEVEL, 14.5 * LEVEL, 2.4 * LEVEL, 5 * LEVEL
# How fast a pixel's freedom to change grows with its distance from glass, and to lighten with that from black.
_DARKENING, _LIGHTENING, _TINTING, _LIFTING = 3.5, 0.95, 3.0, 2.5
# What a difference between its channels counts for in the distance from glass.
_SPREAD_DARKENING, _SPREAD_LIGHTENING = 2.0, 0.6
# How much of the way to black or to white a pixel may go.
_HEADROOM_USED = 0.78


class Piece(NamedTuple):
    width: Value
    slopes: Sequence[Value]


class Curve(NamedTuple):
    """The changes of density, warmth and purple, over the density above the glass's, in straight pieces."""

    glass: Value
    """The density at which it starts."""
    changes: Sequence[Value]
    """The three changes there. That of density is the white point."""
    pieces: Sequence[Piece]
    centres: Sequence[Value]
    """The source's mean warmth and purple."""
    stretches: Sequence[Value]
    """How much of its distance from each centre a colour gains."""


def fit_curve(source: Stain, target: Stain, restraint: Value) -> Curve:
    """The curve that takes each band of one stain to the same band of another. Between equal stains it is flat.

    With a `restraint` of 1, as random styles have, it stops short of a target that would take harsh or faint contrast.
    """
    restraint = restraint.clamp(0, 1)
    limits = zip(_GAINS, _RESTRAINED_GAINS, strict=True)
    least, most, most_colour = (free + restraint * (held - free) for free, held in limits)
    spreads = zip(source.spreads, target.spreads, strict=True)
    gains = [(wanted / present).clamp(least, most_colour) for present, wanted in spreads]
    pieces = [_piece(*steps, gains, least, most) for steps in zip(source.steps, target.steps, strict=True)]

    # Walk back from the mean to the lightest band, so that the mean is reached even where a slope was limited.
    lightest = source.mean[0]
    changes = [wanted - present for present, wanted in zip(source.mean, target.mean, strict=True)]
    for piece, rank in zip(pieces, RANKS[1:-1], strict=True):
        back = (1 - rank) * piece.width
        lightest = lightest - back
        changes = [change - slope * back for change, slope in zip(changes, piece.slopes, strict=True)]

    # One more piece leads from the glass to that band, and changes only the density.
    width = (lightest - source.glass).clamp(min=_NARROWEST_PIECE)
    white = (target.glass - source.glass).clamp(-_WHITE_SHIFT, _WHITE_SHIFT)
    too_dark = (changes[0] - white - (most - 1) * width).clamp(min=0)
    change = changes[0] - restraint * too_dark
    white = white.clamp(max=change + (1 - _FLATTEST_BY_GLASS) * width)
    width = width.clamp(min=(change - white) / _STEEPEST_BY_GLASS)  # or it would be a threshold
    first = Piece(width, [(change - white) / width])
    return Curve(lightest - width, [white, *changes[1:]], [first, *pieces], source.mean[1:], [g - 1 for g in gains])


def _piece(
    present: Sequence[Value], wanted: Sequence[Value], gains: Sequence[Value], least: Value, most: Value
) -> Piece:
    width = present[0].clamp(min=_NARROWEST_PIECE)
    # The contrast stays positive, which keeps the order of light and dark.
    contrast = (wanted[0].clamp(min=_NARROWEST_PIECE) / width).clamp(least, most)
    colours = [(wanted[axis] - gain * present[axis]) / width for axis, gain in enumerate(gains, 1)]
    return Piece(width, [contrast - 1, *colours])


def refocus(around: Sequence[Pixel], sharpness: Value) -> Value:
    """The brightness at the centre of three rows of three, softened (below 0) or sharpened, but never with a halo."""
    blurred = _soften([_soften(row) for row in around])
    lows, highs = zip(*map(extremes_of, around), strict=True)
    centre = around[1][1]
    return (centre + sharpness.clamp(-1.3, 1.0) * (centre - blurred)).clamp(extremes_of(lows)[0], extremes_of(highs)[1])


def _soften(values: Sequence[Value]) -> Value:
    return 0.25 * (values[0] + values[2]) + 0.5 * values[1]


def restain_pixel(curve: Curve, strength: Value, pixel: Pixel, refocused: Value) -> list[Value]:
    """Take a pixel in 0 to 1 along a curve, as far as its distances from glass, black and white allow."""
    brightness, (low, high) = brightness_of(pixel), extremes_of(pixel)
    density = to_density(refocused)
    denser, *shifts = _follow(curve, density)

    # These two are 0 at the edge of what counts as glass, and negative within it.
    darkness, spread = GLASS_DARKEST - brightness, high - low - GLASS_SPREAD
    from_glass, from_black = darkness.clamp(min=_SPREAD_DARKENING * spread), (brightness - _BLACK).clamp(min=0)

    # Each limit on the new brightness rises with the old one, so none upsets the order of light and dark.
    white_point = (-curve.changes[0]).clamp(max=_WHITE_SHIFT)
    most_darkening = (-_GLASS_SHIFT - _DARKENING * from_glass).clamp(max=white_point.clamp(min=-_WHITE_SHIFT))
    most_for_glass = (_HEADROOM_USED - _HEADROOM_USED * high).clamp(max=_WHITE_SHIFT)
    most_lightening = most_for_glass + _LIGHTENING * darkness.clamp(min=_SPREAD_LIGHTENING * spread).clamp(min=0)
    headroom = (_HEADROOM_USED - _HEADROOM_USED * brightness).clamp(max=_LIFTING * from_black)
    change = (to_brightness(density + denser) - brightness).clamp(most_darkening, most_lightening)
    new_brightness = brightness + change.clamp(-_HEADROOM_USED * from_black, headroom)

    units = colour_unit(refocused, density), colour_unit(new_brightness, to_density(new_brightness))
    freedom = _TINTING * (from_glass.clamp(min=0) + _GLASS_TINT / _TINTING).clamp(max=from_black)
    axes = zip(colour_of(pixel), shifts, curve.centres, curve.stretches, strict=True)
    offsets = offsets_of(*(_recolour(*axis, *units, freedom) for axis in axes))
    share = _share_that_fits(offsets, new_brightness, low, high)
    return [
        old + strength * (new_brightness + share * offset - old) for old, offset in zip(pixel, offsets, strict=True)
    ]


def _follow(curve: Curve, density: Value) -> list[Value]:
    changes, rest = list(curve.changes), (density - curve.glass).clamp(min=0)
    for width, slopes in curve.pieces:
        part = rest.clamp(max=width)
        rest = rest - part
        for axis, slope in enumerate(slopes):
            changes[axis] = changes[axis] + slope * part
    return changes


def _recolour(
    colour: Value, shift: Value, centre: Value, stretch: Value, unit: Value, new_unit: Value, freedom: Value
) -> Value:
    """Colours far from the tissue's, such as blood and ink, move along with it but are not thrown further out."""
    before = colour / unit
    after = before + shift + stretch * (before - centre).clamp(-_FURTHEST_STRETCHED, _FURTHEST_STRETCHED)
    return (after * new_unit).clamp(colour - freedom, colour + freedom)


def _share_that_fits(offsets: Pixel, brightness: Value, low: Value, high: Value) -> Value:
    """A colour that would clip is made less saturated. Its hue and its brightness stay."""
    least, most = extremes_of(offsets)
    room_above = (_HEADROOM_USED + TINY) + (1 - _HEADROOM_USED) * high - brightness
    room_below = brightness - (1 - _HEADROOM_USED) * low + TINY
    return (room_above / most.clamp(min=TINY)).clamp(max=room_below / (-least).clamp(min=TINY)).clamp(0, 1)
