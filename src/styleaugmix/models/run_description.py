"""What a run folder says about itself."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta
from torch import Tensor

from ..augment.geometry import centre_crop
from ..core.records import Format
from ..data.columns import Columns
from ..features.description import FeatureDescription
from .normalising import Normalising
from .settings import ClassifierSettings

RUN_FILE = "run.json"
MAX_CLASSES = 10_000


@dataclass(frozen=True)
class RunDescription:
    """How a classifier was trained, and what its outputs mean.

    Attributes:
        settings: Every setting, filled in.
        classes: The name of each output.
        columns: The columns and folder levels that its data was read by.
        mpp: The spacing of its images once they are scaled to `settings.size`, if that is known.
        normalising: What is done to every image before the network sees it, if anything.
        translator_preset: The preset of the translator that restained its training images, if one did.
        encoder: The fingerprint of the encoder in its folder, if it has one.
        features: For a slide-level model, how the features that it takes were made.
        selected_step: The step whose weights were kept.
        validation_score: Their score on the validation data.
        checksum: Of the weights.
    """

    settings: ClassifierSettings
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)]
    columns: Columns | None = None
    mpp: float | None = None
    normalising: Normalising | None = None
    translator_preset: str | None = None
    encoder: str | None = None
    features: FeatureDescription | None = None
    selected_step: int = 0
    validation_score: float = 0.0
    checksum: str = ""

    def as_scanned(self, images: Tensor) -> Tensor:
        """What the network sees of NCHW `images` that are not augmented."""
        images = self.normalising(images) if self.normalising else images
        return centre_crop(images, self.settings.crop) if self.settings.crop else images


def _with_normalising(run: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one method that acted at test time, and knew it by its name."""
    settings = run["settings"]
    grey = {"kind": "luma", "strength": settings["strength"]}
    return run | {"normalising": grey if settings["method"] == "grayscale" else None}


RUN_FORMAT = Format("run", RunDescription, (_with_normalising,))
