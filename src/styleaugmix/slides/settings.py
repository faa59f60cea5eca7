"""The settings of the commands that read slides."""

import os
from dataclasses import dataclass
from typing import Annotated, TypedDict

from msgspec import Meta

from ..core.settings import Seed, about

# Image editors write 72 or 96 dots an inch whatever the scale, and no microscope is that coarse.
FINEST_MPP, COARSEST_MPP = 0.01, 80
_Spacing = Annotated[float, Meta(ge=FINEST_MPP, le=COARSEST_MPP)]


@dataclass(frozen=True, kw_only=True)
class SpacingSettings:
    """What the user knows of the slides' microns per pixel, at their finest level."""

    source_mpp: Annotated[_Spacing | None, about("The spacing of slides that state none.")] = None
    override_mpp: Annotated[_Spacing | None, about("The spacing of every slide given, whatever it states.")] = None

    def of(self, stated: float | None) -> float | None:
        """The spacing to use for a slide that states `stated`."""
        return self.override_mpp or stated or self.source_mpp


class SpacingOptions(TypedDict, total=False):
    """`SpacingSettings` as keywords, for editors and type checkers."""

    source_mpp: float | None
    override_mpp: float | None


@dataclass(frozen=True, kw_only=True)
class GridSettings(SpacingSettings):
    """How slides are read by the commands that take all of their tissue."""

    coords: Annotated[
        str | None, about("Take the tiles that TRIDENT or CLAM chose: their .h5 coordinate file, or its folder.")
    ] = None


class GridOptions(SpacingOptions, total=False):
    """`GridSettings` as keywords, for editors and type checkers."""

    coords: str | os.PathLike[str] | None


@dataclass(frozen=True)
class TilingSettings(GridSettings):
    """What `tile_slides` takes as keywords."""

    tiles: Annotated[int, about("Tiles to take from each slide. A small one may give fewer.", ge=1, le=20_000)] = 100
    size: Annotated[int, about("A tile's side in pixels.", ge=16, le=2048)] = 128
    mpp: Annotated[float, about("The tiles' spacing in microns per pixel.", ge=0.05, le=50)] = 1.0
    all: Annotated[bool, about("Take all the tissue, on a grid with no gaps, and not a random sample.")] = False
    seed: Seed = 0


class TilingOptions(GridOptions, total=False):
    """`TilingSettings` as keywords, for editors and type checkers."""

    tiles: int
    size: int
    mpp: float
    all: bool
    seed: int
