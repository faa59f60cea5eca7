"""The compact generator on a CPU, as machine code.

Pixels pass through a small buffer of planes, which stays in the processor's cache. Indices are unsigned, because the
check for negative ones would keep loops from being vectorised.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray
from numba.extending import register_jitable
from numpy import float32, uint64

from ..core.images import NUMPY_WHITE
from .density import Pixel, brightness_of
from .lanes import WIDTH, Block, Lanes, over_blocks
from .machine_code import compiled
from .pixel_map import fit_curve, refocus, restain_pixel
from .stains import (
    BANDS,
    BINS,
    FOREIGN,
    GLASS,
    LEAST_VARIANCE,
    MEAN,
    PRIOR,
    RANKS,
    SHORE,
    SPREADS,
    STAIN_SIZE,
    STEPS,
    SUMS,
    TALLY_SHAPE,
    Stain,
    read_pixel,
    sample_step,
    says,
)

register_jitable(says)

_STRIP_PIXELS, _SAMPLES_AT_ONCE = 4096, 17 * WIDTH
_1, _3 = uint64(1), uint64(3)
_RECIPE_SIZE = 2 * STAIN_SIZE + 3
_PRIOR, _RANKS = PRIOR.numpy(), np.array(RANKS)


def _pixel_in(block: Block) -> Pixel:
    return block.read(0), block.read(1), block.read(2)


def _restaining(recipe: list[Lanes]) -> Callable[[Block], None]:
    sharpness, restraint, strength = recipe[2 * STAIN_SIZE :]
    curve = fit_curve(Stain.of(recipe), Stain.of(recipe[STAIN_SIZE:]), restraint)

    def restain(block: Block) -> None:
        around = [(block.read(3, down, -1), block.read(3, down), block.read(3, down, 1)) for down in (-1, 0, 1)]
        block.write(
            [
                value.clamp(0, 1)
                for value in restain_pixel(curve, strength, _pixel_in(block), refocus(around, sharpness))
            ]
        )

    return restain


_restain_blocks = over_blocks(_restaining, _RECIPE_SIZE)
_add_brightness = over_blocks(lambda _: lambda block: block.write([brightness_of(_pixel_in(block))], 3))
_read_blocks = over_blocks(lambda _: lambda block: block.write(read_pixel(_pixel_in(block))))


def flat_pixels(images: np.ndarray) -> tuple[np.ndarray, bool]:
    """NCHW images with a row for each, and whether a pixel's channels lie side by side in it."""
    interleaved = images.strides[1] < images.strides[3]
    ordered = np.ascontiguousarray(images.transpose(0, 2, 3, 1) if interleaved else images)
    return ordered.reshape(len(images), -1), interleaved


def as_images(pixels: np.ndarray, shape: tuple[int, ...], interleaved: bool) -> np.ndarray:
    """The inverse of `flat_pixels`."""
    count, channels, height, width = shape
    return (
        pixels.reshape(count, height, width, channels).transpose(0, 3, 1, 2) if interleaved else pixels.reshape(shape)
    )


def tally_of(images: np.ndarray) -> np.ndarray:
    """`stains.tally_of` for NCHW images of uint8, uint16 or float32."""
    count, _, height, width = images.shape
    pixels, interleaved = flat_pixels(images)
    step, strides = sample_step(height, width), (3, 1) if interleaved else (1, height * width)
    tallies, planes = np.zeros((count, *TALLY_SHAPE)), np.zeros((5, _SAMPLES_AT_ONCE), float32)
    _tally(pixels, count, height, width, step, *strides, NUMPY_WHITE.get(images.dtype, 1.0), planes, tallies)
    return tallies


def stains_of(tallies: np.ndarray) -> np.ndarray:
    """What `StainReader` gives."""
    result = np.zeros((len(tallies), STAIN_SIZE), float32)
    _read_stains(np.ascontiguousarray(tallies, np.float64), len(tallies), np.empty((BINS + BANDS, SUMS)), result)
    return result


def recipes_for(sources: np.ndarray, targets: np.ndarray, manners: np.ndarray, strength: float) -> np.ndarray:
    """For each image: its stain, its target, its style's sharpness and restraint, and the strength."""
    recipes = np.empty((len(targets), _RECIPE_SIZE), float32)
    recipes[:, :STAIN_SIZE], recipes[:, STAIN_SIZE:-3] = sources, targets
    recipes[:, -3:-1], recipes[:, -1] = manners, strength
    return recipes


def restain(images: np.ndarray, recipes: np.ndarray) -> np.ndarray:
    """Restain NCHW images, keeping their dtype and memory layout."""
    count, _, height, width = images.shape
    pixels, interleaved = flat_pixels(images)
    result, rows = np.empty_like(pixels), min(height, max(8, _STRIP_PIXELS // width))
    planes = np.zeros((4, (rows + 2) * (width + 2) + 2 * WIDTH), float32)
    white = NUMPY_WHITE.get(images.dtype, 1.0)
    _restainer(interleaved, white)(pixels, result, recipes, count, height, width, rows, planes, planes.shape[1])
    return as_images(result, images.shape, interleaved)


@cache
def _restainer(interleaved: bool, white: float) -> Any:
    """One kernel for each layout, since only a constant step between pixels can be vectorised."""
    step, scale, whole = _3 if interleaved else _1, float32(1 / white), white > 1

    @compiled
    def restain(
        pixels: Any, out: Any, numbers: Any, total: int, height: int, width: int, rows: int, work: Any, room: int
    ) -> None:
        images, results = carray(pixels, (total, 3 * height * width)), carray(out, (total, 3 * height * width))
        recipes, planes = carray(numbers, (total, _RECIPE_SIZE)), carray(work, (4, room))
        columns, stride, channel = uint64(width), uint64(width + 2), _1 if interleaved else uint64(height * width)
        for n in range(total):
            for strip in range((height + rows - 1) // rows):  # a step that could be 0 would let this raise
                top = strip * rows
                count = rows if top + rows < height else height - top
                # The strip gets a border of one pixel, which repeats the edge where the image ends.
                for row in range(count + 2):
                    y = top + row - 1
                    start, at = uint64((0 if y < 0 else y if y < height else y - 1) * width), uint64(row) * stride + _1
                    for x in range(columns):
                        for k in range(_3):
                            planes[k, at + x] = float32(images[n, step * (start + x) + k * channel]) * scale
                    for k in range(_3):
                        planes[k, at - _1], planes[k, at + columns] = planes[k, at], planes[k, at + columns - _1]
                _add_brightness(planes, 0, uint64(count + 2) * stride, stride, planes)
                _restain_blocks(planes, stride + _1, uint64(count + 1) * stride - _1, stride, recipes[n])
                for row in range(count):
                    start, at = uint64((top + row) * width), uint64(row + 1) * stride + _1
                    for x in range(columns):
                        for k in range(_3):
                            value, to = planes[k, at + x] * float32(white), step * (start + x) + k * channel
                            if whole:
                                results[n, to] = np.int32(value + float32(0.5))
                            else:
                                results[n, to] = value

    return restain


@compiled
def _tally(
    pixels: Any,
    count: int,
    height: int,
    width: int,
    step: int,
    stride: int,
    channel: int,
    white: float,
    work: Any,
    out: Any,
) -> None:
    images, tallies = carray(pixels, (count, 3 * height * width)), carray(out, (count, *TALLY_SHAPE))
    planes, scale = carray(work, (5, _SAMPLES_AT_ONCE)), float32(1 / white)
    for n in range(count):
        y = x = 0
        was_glass = False
        while y < height:
            length = uint64(0)
            while y < height and length < uint64(_SAMPLES_AT_ONCE):
                at = uint64((y * width + x) * stride)
                for k in range(_3):
                    planes[k, length] = float32(images[n, at + k * uint64(channel)]) * scale
                planes[4, length] = x
                length, x = length + _1, x + step
                if x >= width:
                    y, x = y + step, 0
            _read_blocks(planes, 0, length, 0, planes)
            shore = 0
            for read in range(length):
                row, warmth, purple = uint64(np.int32(planes[0, read])), planes[2, read], planes[3, read]
                is_glass = row // uint64(BINS) == uint64(GLASS)
                shore += (is_glass != was_glass) & (planes[4, read] > 0)
                was_glass = is_glass
                if row < uint64(SHORE):
                    tallies[n, row, 0] += 1
                    tallies[n, row, 1] += planes[1, read]
                    tallies[n, row, 2] += warmth
                    tallies[n, row, 3] += purple
                    tallies[n, row, 4] += warmth * warmth
                    tallies[n, row, 5] += purple * purple
            tallies[n, SHORE, 0] += shore


@compiled
def _read_stains(sums: Any, count: int, room: Any, out: Any) -> None:
    tallies, results = carray(sums, (count, *TALLY_SHAPE)), carray(out, (count, STAIN_SIZE))
    work = carray(room, (BINS + BANDS, SUMS))
    for n in range(count):
        tally, stain = tallies[n], results[n]
        tissue = foreign = glass = glass_density = 0.0
        for b in range(BINS):
            tissue += tally[b, 0]
            foreign += tally[FOREIGN * BINS + b, 0]
            glass += tally[GLASS * BINS + b, 0]
        foreign_say, glass_say, prior_say = says(tissue, foreign, glass, tally[SHORE, 0])
        for b in range(BINS):
            glass_density += tally[GLASS * BINS + b, 1] + prior_say * _PRIOR[GLASS * BINS + b, 1]
            for k in range(SUMS):
                work[b, k] = tally[b, k] + prior_say * _PRIOR[b, k]
                work[b, k] += foreign_say * tally[FOREIGN * BINS + b, k] + glass_say * tally[GLASS * BINS + b, k]
        stain[0] = glass_density / (glass + prior_say)

        total = tissue + foreign_say * foreign + glass_say * glass + prior_say
        for band in range(BANDS):
            for k in range(SUMS):
                work[BINS + band, k] = 0
            end = 0.0
            for b in range(BINS):
                start, end = end, end + work[b, 0] / total
                shared = min(end, _RANKS[band + 1]) - max(start, _RANKS[band])
                if shared > 0:
                    for k in range(SUMS):
                        work[BINS + band, k] += shared * work[b, k] / work[b, 0]
            share = work[BINS + band, 0]
            for axis in range(3):
                mean = work[BINS + band, 1 + axis] / share
                stain[MEAN + axis] += share * mean
                if axis:
                    stain[SPREADS + axis - 1] += work[BINS + band, 3 + axis] - share * mean * mean
                if band:
                    stain[STEPS + 3 * (band - 1) + axis] += mean
                if band < BANDS - 1:
                    stain[STEPS + 3 * band + axis] -= mean
        for axis in range(2):
            stain[SPREADS + axis] = np.sqrt(stain[SPREADS + axis] + LEAST_VARIANCE)
