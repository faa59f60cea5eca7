"""The shape of a translator's networks."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ..core.settings import about


@dataclass(frozen=True)
class Architecture:
    """What it takes to rebuild the networks, besides the number of domains."""

    preset: Annotated[
        Literal["compact", "paper"], about("compact, or paper for the full StarGAN v2.", default="compact")
    ]
    size: Annotated[int, about("The side of a training crop.", default="the preset's", ge=16, le=1024)]
    width: Annotated[float, about("A multiplier on every layer's channels.", default="the preset's", ge=1 / 64, le=2)]
    heads: Annotated[
        Literal["per-domain", "embedding"],
        about("per-domain, or the far smaller embedding, which deviates from StarGAN v2.", default="the preset's"),
    ]

    @property
    def style_size(self) -> int:
        return 64 if self.preset == "paper" else 16
