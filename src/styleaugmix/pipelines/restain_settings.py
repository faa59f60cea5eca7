"""The settings of `restain`."""

from dataclasses import dataclass
from typing import Annotated

from ..core.settings import about
from ..slides.settings import SpacingOptions, SpacingSettings


@dataclass(frozen=True, kw_only=True)
class RestainSettings(SpacingSettings):
    """What `restain_files` takes as keywords."""

    strength: Annotated[float, about("From 0, no change, to 1.", ge=0, le=1)] = 1.0
    bag: Annotated[bool, about("The folder is tiles of one slide: give them one colour map.")] = False
    lossless: Annotated[bool, about("Compress a slide with Deflate, not JPEG.")] = False
    seed: Annotated[int, about("The seed that draws a style.", ge=0, lt=2**63 - 1)] = 0


class RestainOptions(SpacingOptions, total=False):
    """`RestainSettings` as keywords, for editors and type checkers."""

    strength: float
    bag: bool
    lossless: bool
    seed: int
