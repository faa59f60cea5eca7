"""Microns per pixel: when two spacings count as the same, and images brought to a model's."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import InputError
from .table import Table

# Scanners' "40x" differ by about this much, and resampling by so little would only blur.
_SAME_WITHIN = 0.02
# One magnification spans about this ratio over all scanners. The next is a ratio of 2 away.
ONE_MAGNIFICATION = 1.3
_SHARE = "share of each side"


def scaled_side(pixels: int, scale: float) -> int:
    return pixels if abs(scale - 1) <= _SAME_WITHIN else max(1, round(pixels * scale))


def spacings(table: Table, size: tuple[int, int], source_mpp: float | None = None) -> np.ndarray:
    """Each image's µm/px once it is scaled to `size`, or NaN. `source_mpp` stands for what the table leaves out."""
    stated = table.numbers.get("mpp", np.full(len(table), np.nan))
    stated = np.where(np.isnan(stated), source_mpp or np.nan, stated)
    if np.isnan(stated).all():
        return stated
    sizes = table.surveyed().sizes
    assert sizes is not None
    return stated * np.sqrt((sizes / size).prod(1))


def usual_spacing(table: Table, size: tuple[int, int], source_mpp: float | None = None) -> float | None:
    """The spacing that a network sees when these images are scaled to `size`, if it is known."""
    known = (values := spacings(table, size, source_mpp))[~np.isnan(values)]
    return round(float(np.quantile(known, 0.5, method="lower")), 6) if len(known) else None


def at_spacing(
    table: Table, size: tuple[int, int], mpp: float | None, source_mpp: float | None = None
) -> tuple[Table, list[str]]:
    """The table as a model of that `size` and `mpp` should see it, and what to tell the user about that.

    An image that covers more tissue than the model's did is cut to its centre. One that covers less is refused.
    """
    table = table.surveyed()
    assert table.sizes is not None
    ratios = spacings(table, size, source_mpp) / (mpp or np.nan)
    if len(small := np.flatnonzero(ratios < 1 / ONE_MAGNIFICATION)):
        assert mpp is not None
        raise InputError(
            f"{table.where(small[0])} covers {ratios[small[0]] * mpp * size[1]:.0f} µm, and the model takes "
            f"{mpp * size[1]:.0f} µm ({size[1]} px at {mpp:g} µm/px). Cut larger tiles, or correct their spacing."
        )
    notes = []
    if mpp and (unknown := int(np.isnan(ratios).sum())):
        notes.append(
            f"The model was trained at {mpp:g} µm/px, and {unknown:,} images state no spacing. They are taken to "
            f"cover {mpp * size[1]:.0f} µm, as its own did. If they do not, give --source-mpp."
        )
    elif not mpp and (source_mpp or "mpp" in table.numbers):
        notes.append("The run does not record its spacing, so the images' spacing cannot be checked against it.")
    if (large := ratios > ONE_MAGNIFICATION).any():
        notes.append(
            f"{large.sum():,} images cover more tissue than the model's, which were at {mpp:g} µm/px. "
            "The centre of each is used, at that spacing."
        )
        table = _Centres(**vars(replace(table, numbers={**table.numbers, _SHARE: np.where(large, 1 / ratios, 1)})))
    return table, notes


@dataclass(frozen=True, eq=False)
class _Centres(Table):
    def image(self, row: int) -> np.ndarray:
        image = super().image(row)
        top, left = (int(side * (1 - self.numbers[_SHARE][row]) / 2) for side in image.shape[:2])
        return image[top : image.shape[0] - top, left : image.shape[1] - left]
