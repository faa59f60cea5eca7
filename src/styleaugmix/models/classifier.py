"""A trained classifier, and the run folder that holds it."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.files import Location, damaged
from ..core.images import IMAGENET_MEAN, IMAGENET_STD, WHITE, unpack
from ..core.tensors import digest, load_weights, save_tensors
from .backbones import build_backbone
from .encoders.encoder import Encoder
from .heads import LinearHead
from .run_description import RUN_FILE, RUN_FORMAT, RunDescription

WEIGHTS_FILE, TRANSLATOR_FOLDER, ENCODER_FOLDER = "classifier.safetensors", "translator", "encoder"


class Classifier(nn.Module):
    """From images to a logit for each of `description.classes`. Use `Classifier.load`.

    Args:
        description: Its settings and classes.
        pretrained: Whether a timm backbone starts from its pretrained weights.
        encoder: The encoder under its head, if it has one.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, description: RunDescription, pretrained: bool = False, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.description = description
        settings, classes = description.settings, len(description.classes)
        self.network = (
            LinearHead(encoder.width, classes)
            if encoder
            else build_backbone(settings.backbone, classes, settings.seen_size, pretrained)
        )
        expected = getattr(self.network, "pretrained_cfg", {}) if pretrained else {}
        self.register_buffer("mean", torch.tensor(expected.get("mean", IMAGENET_MEAN)).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(expected.get("std", IMAGENET_STD)).view(1, 3, 1, 1))
        self.encoder = encoder

    @classmethod
    def load(cls, run: "Location | Classifier") -> "Classifier":
        """The classifier of a finished run, on the CPU and in evaluation mode. It needs no download.

        Args:
            run: A folder that `train_classifier` wrote. A `Classifier` is returned as it is.
        """
        if isinstance(run, Classifier):
            return run
        description = RUN_FORMAT.read(Path(run, RUN_FILE))
        with torch.random.fork_rng([]):
            encoder = Encoder.load(Path(run, ENCODER_FOLDER)) if description.encoder else None
            classifier = cls(description, encoder=encoder)
        if encoder and encoder.fingerprint != description.encoder:
            raise damaged(Path(run, ENCODER_FOLDER), "it is not the encoder that this run trained with")
        load_weights(classifier._without_encoder(), Path(run, WEIGHTS_FILE), description.checksum)
        return classifier.eval()

    def save(self, folder: Location) -> None:
        """Write all that `load` needs into `folder`."""
        if self.encoder:
            self.encoder.save(Path(folder, ENCODER_FOLDER))
        weights = self._without_encoder().state_dict()
        encoder = self.encoder.fingerprint if self.encoder else None
        self.description = replace(self.description, encoder=encoder, checksum=digest(weights))
        save_tensors(Path(folder, WEIGHTS_FILE), weights)
        RUN_FORMAT.write(Path(folder, RUN_FILE), self.description)

    def forward(self, images: Tensor) -> Tensor:
        """N x classes logits.

        Args:
            images: An NCHW tensor in RGB, as uint8 or as floats in 0 to 1, at `description.settings.size`.
        """
        if not isinstance(images, Tensor) or images.ndim != 4:
            raise InputError("A classifier takes a batch of images as one NCHW tensor. Stack or convert them first.")
        return self.logits(self.description.as_scanned(unpack(images).on_white))

    def logits(self, views: Tensor) -> Tensor:
        """`forward` for NCHW `views` that are already checked, cropped and augmented."""
        if self.encoder:
            return self.network(self.encoder.features(views)).float()
        # Along whole rows of channels-last memory this is one vectorised pass; along three channels it is not.
        rows = views.permute(0, 2, 3, 1).flatten(2).float()
        std, mean = (values.flatten().repeat(views.shape[3]) for values in (self.std, self.mean))
        normalised = torch.addcmul(-mean / std, rows, 1 / (std * WHITE.get(views.dtype, 1)))
        return self.network(normalised.unflatten(2, (views.shape[3], 3)).permute(0, 3, 1, 2)).float()

    def _without_encoder(self) -> nn.Module:
        """An encoder is saved in a folder of its own, which timm or transformers can load."""
        return self.network if self.encoder else self
