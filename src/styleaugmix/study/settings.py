"""The settings of an audit."""

from dataclasses import dataclass
from typing import Annotated

from ..core.settings import Seed, about
from ..models.settings import Side


@dataclass(frozen=True)
class AuditSettings:
    """What `audit` takes as keywords."""

    styles: Annotated[int, about("How many styles to try.", ge=1, le=1000)] = 24
    images: Annotated[int, about("The most images to draw from the data.", ge=1)] = 1000
    size: Annotated[Side | None, about("Scale images to this side.", default="the model's, or their usual size")] = None
    seed: Seed = 0
