"""The settings of tiling."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta


@dataclass(frozen=True)
class TilingSettings:
    tiles: Annotated[int, Meta(ge=1, le=20_000)] = 100
    """How many to take from each slide. A small slide may give fewer."""
    size: Annotated[int, Meta(ge=16, le=2048)] = 128
    mpp: Annotated[float, Meta(ge=0.05, le=50)] = 1.0
    source_mpp: Annotated[float, Meta(ge=0.01, le=80)] | None = None
    """The spacing of slides that state none."""
    seed: int = 0
