"""What a translator says about itself."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from ..core.records import Format
from .architecture import Architecture

MAX_DOMAINS = 20_000


@dataclass(frozen=True)
class Description:
    architecture: Architecture
    mpp: float | None
    """The spacing that it learned at, or None where its data stated none."""
    licence: str
    steps: int
    colour_tiles: Annotated[int, Meta(ge=1, le=100_000)]
    domains: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_DOMAINS)]
    """The names of its styles."""
    learned_from: dict[str, tuple[str, ...]]
    """Every domain (hospital), slide and patient in its data, and in that of a translator it started from."""
    quality: dict[str, float | None] = field(default_factory=dict)
    checksum: str = ""


TRANSLATOR_FORMAT = Format("translator", Description)
