"""The settings of tiling."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from msgspec import Meta

from ..core.settings import Seed, about


@dataclass(frozen=True)
class TilingSettings:
    """What `tile_slides` takes as keywords."""

    tiles: Annotated[int, about("Tiles to take from each slide. A small one may give fewer.", ge=1, le=20_000)] = 100
    size: Annotated[int, about("A tile's side in pixels.", ge=16, le=2048)] = 128
    mpp: Annotated[float, about("The tiles' spacing in microns per pixel.", ge=0.05, le=50)] = 1.0
    source_mpp: Annotated[
        Annotated[float, Meta(ge=0.01, le=80)] | None, about("The spacing of slides that state none.")
    ] = None
    seed: Seed = 0


class TilingOptions(TypedDict, total=False):
    """`TilingSettings` as keywords, for editors and type checkers."""

    tiles: int
    size: int
    mpp: float
    source_mpp: float | None
    seed: int
