"""The settings of `predict`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from ..core.settings import about
from ..slides.settings import COARSEST_MPP, FINEST_MPP, GridOptions, GridSettings


@dataclass(frozen=True, kw_only=True)
class PredictSettings(GridSettings):
    """What `predict` takes as keywords."""

    views: Annotated[int, about("Also average over this many restained copies.", ge=0, le=256)] = 0
    by: Annotated[
        Literal["slide", "patient"] | None, about("slide or patient: one row for each, with its patches' mean scores.")
    ] = None
    mpp: Annotated[
        Annotated[float, Meta(ge=FINEST_MPP, le=COARSEST_MPP)] | None,
        about("The spacing of the network's input, in microns per pixel.", default="the run's"),
    ] = None


class PredictOptions(GridOptions, total=False):
    """`PredictSettings` as keywords, for editors and type checkers."""

    views: int
    by: Literal["slide", "patient"] | None
    mpp: float | None
