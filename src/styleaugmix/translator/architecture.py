"""The shape of a translator's networks."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Annotated, Literal

from ..core.settings import about
from .presets import FIRST_PRESETS, PRESETS, Preset

LATENT_SIZE = 16

PresetName = Annotated[
    Literal["compact", "paper"], about("compact, or paper for the full StarGAN v2.", default="compact")
]
Size = Annotated[int, about("The side of a training crop.", default="the preset's", ge=16, le=1024)]
Width = Annotated[float, about("A multiplier on every layer's channels.", default="the preset's", ge=1 / 64, le=2)]
Heads = Annotated[
    Literal["per-domain", "embedding"],
    about("per-domain, or the far smaller embedding, which deviates from StarGAN v2.", default="the preset's"),
]


@dataclass(frozen=True)
class Architecture:
    """What it takes to rebuild the networks, besides the number of domains."""

    preset: PresetName
    size: Size
    width: Width
    heads: Heads
    revision: Literal[1, 2] = 2
    """The format version whose networks these are."""

    @property
    def traits(self) -> Preset:
        return (FIRST_PRESETS if self.revision == 1 else PRESETS)[self.preset]

    @property
    def style_size(self) -> int:
        return self.traits.style_size

    @property
    def networks(self) -> ModuleType:
        """Has `build_generator`, `build_mapping`, `build_encoder` and `build_discriminator`."""
        return import_module(f".{self.traits.module}", __package__)
