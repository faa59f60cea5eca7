"""The settings of an audit."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from ..core.settings import Seed, about
from ..models.settings import Side

Spacing = Annotated[float, Meta(gt=0)]
Kind = Literal["classifier", "encoder", "segmentation"]


@dataclass(frozen=True)
class AuditSettings:
    """What `audit` takes as keywords."""

    styles: Annotated[int, about("How many styles to try.", default="24, or 8 for an encoder", ge=1, le=1000)] = 24
    images: Annotated[int, about("The most images to draw from the data.", ge=1)] = 1000
    size: Annotated[Side | None, about("Scale images to this side.", default="the model's, or their usual size")] = None
    source_mpp: Annotated[Spacing | None, about("The spacing of images that state none, for a run.")] = None
    kind: Annotated[
        Kind | None,
        about("classifier, encoder or segmentation. Only features from a function or an ONNX file need it said."),
    ] = None
    neighbours: Annotated[int, about("A tile's neighbours, for an encoder's robustness index.", ge=1)] = 11
    seed: Seed = 0


class AuditOptions(TypedDict, total=False):
    """`AuditSettings` as keywords, for editors and type checkers."""

    styles: int
    images: int
    size: int | None
    source_mpp: float | None
    kind: Kind | None
    neighbours: int
    seed: int
