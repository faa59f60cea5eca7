"""The shape of a translator's networks."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta


@dataclass(frozen=True)
class Architecture:
    """What it takes to rebuild the networks, besides the number of domains."""

    preset: Literal["compact", "paper"]
    size: Annotated[int, Meta(ge=16, le=1024)]
    """The side of a training crop, in pixels."""
    width: Annotated[float, Meta(ge=1 / 64, le=2)]
    """A multiplier on every layer's channels."""
    heads: Literal["per-domain", "embedding"]
    """`embedding` shares one head among the domains, which deviates from StarGAN v2."""

    @property
    def style_size(self) -> int:
        return 64 if self.preset == "paper" else 16
