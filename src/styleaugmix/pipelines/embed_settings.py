"""The settings of `embed`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from ..core.settings import Seed, about
from ..models.settings import Side
from ..slides.settings import GridOptions, GridSettings

TILE_MPP = 0.5


@dataclass(frozen=True, kw_only=True)
class EmbedSettings(GridSettings):
    """What `embed` takes as keywords."""

    copies: Annotated[int, about("Restained copies to embed as well, each in one style.", ge=0, le=64)] = 0
    size: Annotated[
        Side | None, about("A tile's side in pixels.", default="the encoder's input size, or the patches' own")
    ] = None
    mpp: Annotated[
        Annotated[float, Meta(ge=0.05, le=50)] | None,
        about("The spacing to cut slides at.", default=f"{TILE_MPP}, or what a coordinate file says"),
    ] = None
    input_size: Annotated[Side | None, about("The side that the encoder scales tiles to.", default="its own")] = None
    pooling: Annotated[
        Literal["cls", "cls+mean", "pooled"] | None,
        about("cls, or cls+mean to add the mean of the patch tokens.", default="the encoder's"),
    ] = None
    seed: Seed = 0


class EmbedOptions(GridOptions, total=False):
    """`EmbedSettings` as keywords, for editors and type checkers."""

    copies: int
    size: int | None
    mpp: float | None
    input_size: int | None
    pooling: Literal["cls", "cls+mean", "pooled"] | None
    seed: int
