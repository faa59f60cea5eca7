"""What an encoder does to images before and after its network, and what it was tuned on."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from ...core.records import Format
from ..settings import Side
from .names import Colour, Interpolation, Pooling

DESCRIPTION_FILE = "encoder.json"


@dataclass(frozen=True)
class EncoderDescription:
    """All that decides an encoder's features, besides its network.

    Args:
        name: The short name, id or folder's name of the pretrained model that it is, or was tuned from.
        size: The side that images are scaled to.
        pooling: `cls`, `cls+mean` or `pooled`.
        mean: What is subtracted from RGB in 0 to 1.
        std: What it is then divided by.
        interpolation: How images are scaled.
        crop: The central share of each side that the network sees.
        checksum: Of the weights, as they were loaded or last saved.
        learned_from: By role, the hospitals that it was tuned on here, and all that its translator had learned
            from. It is empty for a model as published.
    """

    name: str
    size: Side
    pooling: Pooling
    mean: Colour
    std: Colour
    interpolation: Interpolation = "bilinear"
    crop: Annotated[float, Meta(ge=0.5, le=1)] = 1.0
    checksum: str = ""
    learned_from: dict[str, tuple[str, ...]] = field(default_factory=dict)


ENCODER_FORMAT = Format("encoder", EncoderDescription)
