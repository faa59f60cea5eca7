"""The settings of an encoder's tuning."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from ...core.settings import Holdout, Seed, about
from ...models.settings import Side

Strength = Annotated[float, Meta(ge=0)]
TokenPooling = Literal["cls", "cls+mean"]


@dataclass(frozen=True)
class TuningSettings:
    """What `tune_encoder` takes as keywords."""

    method: Annotated[str, about("The change of colour to become blind to. erm makes none.")] = "styleaugmix"
    strength: Annotated[Strength | None, about("The strength of that change.", default="the method's")] = None
    holdout: Holdout = None
    size: Annotated[
        Side | None, about("The side that the encoder scales images to.", default="its own, but 98 for dinov2-small")
    ] = None
    pooling: Annotated[
        TokenPooling | None, about("cls, or cls+mean to add the mean of the patch tokens.", default="the encoder's")
    ] = None
    steps: Annotated[int, about("Training steps.", ge=1)] = 300
    batch_size: Annotated[int, about("Tiles in a step, over all processes.", ge=4, le=65536)] = 32
    learning_rate: Annotated[float, about("The peak learning rate.", gt=0)] = 2e-3
    rank: Annotated[int, about("The rank of the adapters that train.", ge=1, le=1024)] = 16
    seed: Seed = 0


class TuningOptions(TypedDict, total=False):
    """`TuningSettings` as keywords, for editors and type checkers."""

    method: str
    strength: float | None
    holdout: str | int | None
    size: int | None
    pooling: TokenPooling | None
    steps: int
    batch_size: int
    learning_rate: float
    rank: int
    seed: int
