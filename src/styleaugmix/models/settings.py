"""The settings of a classifier's training, which its run records."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from ..core.settings import CONSISTENCY_WEIGHT, Holdout, Seed, about

SMALL_CNN = "small-cnn"
ATTENTION = "gated attention"
"""What a run on bags of features records as its backbone."""
MAX_SIDE_PX = 2048
Side = Annotated[int, Meta(ge=16, le=MAX_SIDE_PX)]
Adapt = Literal["lora", "head", "all"]
Count = Annotated[int, Meta(ge=1)]


@dataclass(frozen=True)
class ClassifierSettings:
    """What `train_classifier` and `compare` take as keywords, and what a run records once all are filled in."""

    method: Annotated[str, about("The augmentation to train with. The reference lists them.")] = "styleaugmix"
    protocol: Annotated[str, about("standard, or wilds for the official Camelyon17 setting.")] = "standard"
    holdout: Holdout = None
    seed: Seed = 0
    backbone: Annotated[
        str, about("small-cnn, a timm model, or a pretrained encoder's short name, id or folder.", max_length=4096)
    ] = SMALL_CNN
    pretrained: Annotated[bool, about("Start a timm model from its pretrained weights.", default="no")] = False
    adapt: Annotated[Adapt | None, about("What trains in an encoder: lora, head or all.", default="lora")] = None
    input_size: Annotated[
        Side | None, about("The side that an encoder's input is scaled to.", default="by the images' size")
    ] = None
    source_mpp: Annotated[
        Annotated[float, Meta(ge=0.01, le=80)] | None, about("The spacing in microns of images whose row states none.")
    ] = None
    size: Annotated[tuple[Side, Side], about("Scale images to this side.", default="their usual size")] = (96, 96)
    bilinear: Annotated[
        bool, about("Scale them bilinearly, and not with Lanczos.", default="only FISH under wilds")
    ] = False
    crop: Annotated[Side | None, about("Show the network only this central square.")] = None
    steps: Annotated[Count, about("Training steps. An encoder or a protocol has its own default.")] = 6000
    batch_size: Annotated[int, about("Images, or slides, in a step, over all processes.", ge=2, le=65536)] = 32
    learning_rate: Annotated[float, about("The peak learning rate. Other backbones have their own default.", gt=0)] = (
        4e-3
    )
    weight_decay: Annotated[float, about("The weight decay.", ge=0)] = 0.05
    two_views: Annotated[bool, about("Train on two warped views of each image.")] = True
    consistency: Annotated[float, about("The weight of the Jensen-Shannon term.", ge=0)] = CONSISTENCY_WEIGHT
    strength: Annotated[float, about("The augmentation's strength.", default="the method's", ge=0)] = 1.0
    validate_every: Annotated[Count, about("Steps between validations.", default="a third of the steps")] = 1000
    mixed_precision: Annotated[bool, about("Use bfloat16 where the hardware has it.")] = True
    fish_warmup: Annotated[int, about("Ordinary steps before FISH starts.", default="a fifth of them", ge=0)] = 0
    fish_step: Annotated[float, about("FISH's outer step.", gt=0, le=1)] = 0.5
    translator_preset: Annotated[
        Literal["compact", "paper"], about("The preset of the translator that styleaugmix-source trains.")
    ] = "compact"
    translator_steps: Annotated[Count | None, about("That translator's steps.", default="its preset's")] = None

    @property
    def seen_size(self) -> tuple[int, int]:
        """The height and width that are left after the crop."""
        return (self.crop, self.crop) if self.crop else self.size


class ClassifierOptions(TypedDict, total=False):
    """`ClassifierSettings` as keywords, for editors and type checkers."""

    method: str
    protocol: str
    holdout: str | int | None
    seed: int
    backbone: str
    pretrained: bool
    adapt: Adapt | None
    input_size: int | None
    source_mpp: float | None
    size: int | tuple[int, int] | None
    bilinear: bool
    crop: int | None
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    two_views: bool
    consistency: float
    strength: float
    validate_every: int
    mixed_precision: bool
    fish_warmup: int
    fish_step: float
    translator_preset: Literal["compact", "paper"]
    translator_steps: int | None
