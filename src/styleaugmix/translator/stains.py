"""Measuring the stain of an image.

Sampled pixels are sorted into a tally, by kind and by brightness. Tallies add up, so one can describe a whole slide.
The stain is read from it: the tissue is cut into bands from light to dark, and each band has a density and a colour.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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
    to_density,
)

# A tally has a row for each kind of pixel and bin of brightness. Foreign pixels are blood and ink.
TISSUE, FOREIGN, GLASS, PADDING = range(4)
KINDS, BINS = 4, 32
# Its columns are the count, then the sums of density, warmth and purple, and of the squares of the last two.
SUMS = 6
# Padding has no say, so the first count of its rows is free. It holds how often glass meets something else.
SHORE = PADDING * BINS
TALLY_SHAPE = (KINDS * BINS, SUMS)

# The shares of the tissue, from light to dark, at which the bands meet.
RANKS = (0.0, 0.05, 0.17, 0.36, 0.6, 0.82, 0.95, 1.0)
BANDS = len(RANKS) - 1
# Where the parts of a `Stain` start, when it is a row of numbers.
MEAN, SPREADS, STEPS = 1, 4, 6
STAIN_SIZE = STEPS + 3 * (BANDS - 1)

TINY, LEAST_VARIANCE = 1e-6, 0.02**2
# Thresholds lie between whole grey levels, so that rounding cannot carry a pixel across one.
_BETWEEN = 0.2513 * LEVEL
_GAP_WIDTH, _PRIOR_SHARE = 3.0, 0.004
_FAINTEST_COLOUR, _LEAST_TISSUE_SHARE, _ENOUGH_SAMPLES = 0.08, 0.01, 1000


class Stain(NamedTuple):
    glass: Value
    """The density of the glass."""
    mean: Sequence[Value]
    """The tissue's density, warmth and purple."""
    spreads: Sequence[Value]
    """The standard deviations of warmth and purple within the bands."""
    steps: Sequence[Sequence[Value]]
    """How density, warmth and purple change from each band to the next."""

    @classmethod
    def of(cls, numbers: Sequence[Value]) -> "Stain":
        steps = [numbers[start : start + 3] for start in range(STEPS, STAIN_SIZE, 3)]
        return cls(numbers[0], numbers[MEAN:SPREADS], numbers[SPREADS:STEPS], steps)


def sample_step(height: int, width: int) -> Value:
    """Every third pixel is read in both directions, and fewer of a large image. Odd steps avoid JPEG's blocks."""
    return 3 + 2 * (torch.sym_min(height, width) // 320)


def read_pixel(pixel: Pixel) -> tuple[Value, Value, Value, Value]:
    """A pixel's row of the tally, with a fraction to be cut off, and its density, warmth and purple."""
    red, green, blue = pixel
    brightness, (low, high), (warmth, purple) = brightness_of(pixel), extremes_of(pixel), colour_of(pixel)
    blood = blue < 0.54 * red - (10 * LEVEL + _BETWEEN)
    blue_ink = red < 0.45 * blue - (10 * LEVEL + _BETWEEN)
    green_ink = green > 1.1 * red + (5 * LEVEL + _BETWEEN)
    black_ink = (purple < 4 * LEVEL + _BETWEEN) & (high < 100 * LEVEL + _BETWEEN)
    glass = (brightness > GLASS_DARKEST - _BETWEEN) & (high - low < GLASS_SPREAD + _BETWEEN)
    padding = high < 12 * LEVEL + _BETWEEN

    row = place = (BINS - BINS * brightness).clamp(0, BINS - 1)
    for kind, belongs in ((FOREIGN, blood | blue_ink | green_ink | black_ink), (GLASS, glass), (PADDING, padding)):
        row = (place + kind * BINS).where(belongs, row)
    density = to_density(brightness)
    unit = colour_unit(brightness, density)
    return row, density, warmth / unit, purple / unit


def says(tissue: Value, foreign: Value, glass: Value, shore: Value) -> tuple[Value, Value, Value]:
    """From the counts of a tally: the weights of its foreign pixels, of its glass, and of the prior."""
    # What fills an image is its stain, however odd. A lesser part has next to no say.
    foreign_say = (foreign / (tissue + foreign + TINY)) ** 5.0
    # The gaps within tissue are part of its look. Open glass is not.
    gaps = _GAP_WIDTH * shore
    glass_say = gaps / ((gaps**4.0 + glass**4.0) ** 0.25 + TINY)
    return foreign_say, glass_say, _PRIOR_SHARE * (tissue + foreign + glass) + TINY


def tally_of(images: Tensor) -> Tensor:
    """The tally of each NCHW image in 0 to 1."""
    step = sample_step(*images.shape[2:])
    samples = images[:, :, ::step, ::step]
    rows, density, warmth, purple = read_pixel((samples[:, 0], samples[:, 1], samples[:, 2]))
    rows = rows.long().clamp(0, KINDS * BINS - 1)  # NaN, too, has to land in some row
    sums = torch.stack([torch.ones_like(density), density, warmth, purple, warmth * warmth, purple * purple], 3)
    tally = sums.new_zeros(images.shape[0], *TALLY_SHAPE)
    tally = tally.scatter_add(1, rows.flatten(1)[:, :, None].expand(-1, -1, SUMS), sums.flatten(1, 2))
    glass = rows // BINS == GLASS
    shore = (glass[:, :, 1:] != glass[:, :, :-1]).sum((1, 2)).to(tally)
    return torch.cat([tally[:, :SHORE], F.pad(shore[:, None, None], (0, SUMS - 1, 0, BINS - 1))], 1)


def holds_tissue(tallies: Tensor) -> Tensor:
    """Whether each tally has enough that is coloured, and darker than glass, to speak of a stain."""
    rows = tallies[:, : GLASS * BINS].unflatten(1, (-1, BINS))[:, :, BINS // 8 :]
    counts = rows[..., 0]
    stained = (counts * (rows[..., 4] + rows[..., 5] > _FAINTEST_COLOUR**2 * counts)).sum((1, 2))
    return stained > (_LEAST_TISSUE_SHARE * tallies[:, :SHORE, 0].sum(1)).clamp(max=_ENOUGH_SAMPLES)


def _prior() -> Tensor:
    """The tally of one pixel of ordinary H&E and one of glass. It speaks for an image that has none of its own."""
    light, dark, glass = torch.tensor([[232, 190, 215], [85, 45, 115], [241, 241, 241]])[:, :, None] / 255
    shares = torch.linspace(0, 1, 64)
    pixels = torch.cat([light.lerp(dark, shares**1.5), glass.expand(3, 64)], 1).repeat_interleave(sample_step(1, 1), 1)
    return tally_of(pixels[None, :, None])[0] / 64


class StainReader(nn.Module):
    """From tallies to stains. It has nothing to learn."""

    prior: Tensor
    ranks: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("prior", PRIOR.clone().view(KINDS, BINS, SUMS), persistent=False)
        self.register_buffer("ranks", torch.tensor(RANKS)[:, None], persistent=False)

    def forward(self, tallies: Tensor) -> Tensor:
        prior, ranks = self.prior.to(tallies), self.ranks.to(tallies)
        kinds = tallies.unflatten(1, (KINDS, BINS))
        foreign_say, glass_say, prior_say = says(*kinds[..., :1].sum(2, keepdim=True).unbind(1))
        tissue = kinds[:, TISSUE] + foreign_say * kinds[:, FOREIGN] + glass_say * kinds[:, GLASS]
        tissue = tissue + prior_say * prior[TISSUE]
        glass = (kinds[:, GLASS] + prior_say * prior[GLASS]).sum(1)

        # A bin that lies across two bands is shared between them.
        tissue = tissue / tissue[:, :, :1].sum(1, keepdim=True)
        shares = tissue[:, None, :, 0].detach()
        below = ((ranks - shares.cumsum(2)) / (shares + TINY) + 1).clamp(0, 1)
        sums = ((below[:, 1:] - below[:, :-1])[..., None] * tissue[:, None]).sum(2)
        bands, totals = sums[:, :, 1:4] / sums[:, :, :1], sums.sum(1)
        variance = totals[:, 4:] - (sums[:, :, 2:4] * bands[:, :, 1:]).sum(1)
        steps = (bands[:, 1:] - bands[:, :-1]).flatten(1)
        return torch.cat([glass[:, 1:2] / glass[:, :1], totals[:, 1:4], (variance + LEAST_VARIANCE).sqrt(), steps], 1)


with torch.device("cpu"):
    PRIOR = _prior()
