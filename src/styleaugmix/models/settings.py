"""The settings that a classifier was trained with."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

SMALL_CNN = "small-cnn"


MAX_SIDE_PX = 2048
Side = Annotated[int, Meta(ge=16, le=MAX_SIDE_PX)]
Count = Annotated[int, Meta(ge=1)]


@dataclass(frozen=True)
class ClassifierSettings:
    method: str = "styleaugmix"
    protocol: Literal["standard", "wilds"] = "standard"
    holdout: str | None = None
    seed: int = 0
    backbone: Annotated[str, Meta(max_length=200)] = SMALL_CNN
    pretrained: bool = False
    size: tuple[Side, Side] = (96, 96)
    """The height and width that images are scaled to."""
    crop: Side | None = None
    """The side of the central square that the network sees."""
    steps: Count = 6000
    batch_size: Annotated[int, Meta(ge=2, le=65536)] = 32
    """Images in a step, over all processes."""
    learning_rate: Annotated[float, Meta(gt=0)] = 4e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 0.05
    two_views: bool = True
    """Whether each image is warped twice and both views are trained on."""
    consistency: Annotated[float, Meta(ge=0)] = 4.0
    strength: Annotated[float, Meta(ge=0)] = 1.0
    validate_every: Count = 1000
    mixed_precision: bool = True
    fish_warmup: Annotated[int, Meta(ge=0)] = 0
    """Ordinary steps before FISH starts."""
    fish_step: Annotated[float, Meta(gt=0, le=1)] = 0.5
    translator_preset: Literal["compact", "paper"] = "compact"
    """For `styleaugmix-source`, as is `translator_steps`."""
    translator_steps: Count | None = None
