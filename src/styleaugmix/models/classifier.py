"""A trained classifier, and the run folder that holds it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn

from ..augment.baselines import grayscale
from ..augment.geometry import centre_crop
from ..core.images import IMAGENET_MEAN, IMAGENET_STD, WHITE
from ..core.records import Format
from ..core.tensors import digest, load_weights, save_tensors
from .backbones import build_backbone
from .settings import ClassifierSettings

RUN_FILE, WEIGHTS_FILE, TRANSLATOR_FOLDER = "run.json", "classifier.safetensors", "translator"
MAX_CLASSES = 10_000


@dataclass(frozen=True)
class RunDescription:
    settings: ClassifierSettings
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)]
    translator_preset: str | None = None
    """The preset of the translator that restained its training images, if one did."""
    selected_step: int = 0
    validation_score: float = 0.0
    checksum: str = ""


RUN_FORMAT = Format("run", RunDescription)


class Classifier(nn.Module):
    """From NCHW images, uint8 or floats in 0 to 1, to a logit for each of `description.classes`."""

    mean: Tensor
    std: Tensor

    def __init__(self, description: RunDescription, pretrained: bool = False) -> None:
        super().__init__()
        self.description = description
        settings = description.settings
        seen = (settings.crop, settings.crop) if settings.crop else settings.size
        self.network = build_backbone(settings.backbone, len(description.classes), seen, pretrained)
        expected = getattr(self.network, "pretrained_cfg", {}) if pretrained else {}
        self.register_buffer("mean", torch.tensor(expected.get("mean", IMAGENET_MEAN)).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(expected.get("std", IMAGENET_STD)).view(1, 3, 1, 1))

    @classmethod
    def load(cls, run: "str | os.PathLike[str] | Classifier") -> "Classifier":
        """The classifier of a finished run, on the CPU and in evaluation mode."""
        if isinstance(run, Classifier):
            return run
        description = RUN_FORMAT.read(Path(run, RUN_FILE))
        with torch.random.fork_rng([]):
            classifier = cls(description)
        load_weights(classifier, Path(run, WEIGHTS_FILE), description.checksum)
        return classifier.eval()

    def save(self, folder: Path) -> None:
        weights = self.state_dict()
        self.description = replace(self.description, checksum=digest(weights))
        save_tensors(folder / WEIGHTS_FILE, weights)
        RUN_FORMAT.write(folder / RUN_FILE, self.description)

    def forward(self, images: Tensor) -> Tensor:
        settings = self.description.settings
        images = centre_crop(images, settings.crop) if settings.crop else images
        return self.logits(grayscale(images, settings.strength) if settings.method == "grayscale" else images)

    def logits(self, views: Tensor) -> Tensor:
        """For images that are already cropped and augmented."""
        # Along whole rows of channels-last memory this is one vectorised pass; along three channels it is not.
        rows = views.permute(0, 2, 3, 1).flatten(2).float()
        std, mean = (values.flatten().repeat(views.shape[3]) for values in (self.std, self.mean))
        normalised = torch.addcmul(-mean / std, rows, 1 / (std * WHITE.get(views.dtype, 1)))
        return self.network(normalised.unflatten(2, (views.shape[3], 3)).permute(0, 3, 1, 2)).float()
