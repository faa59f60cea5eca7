"""What a translator says about itself."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from ..core.records import Format
from .architecture import Architecture

MAX_DOMAINS = 20_000


@dataclass(frozen=True)
class Description:
    """What a translator is, and what it learned from."""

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
    learned_images: bytes = field(default=b"", repr=False)
    """The content digests of its images and of that translator's, as sorted little-endian uint64."""


def _mark_first_networks(content: dict[str, Any]) -> dict[str, Any]:
    return content | {"architecture": {**content["architecture"], "revision": 1}}


TRANSLATOR_FORMAT = Format("translator", Description, (_mark_first_networks,))
