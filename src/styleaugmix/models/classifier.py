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
from .heads import AttentionHead, LinearHead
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
        self.network = self._network(pretrained, encoder)
        expected = getattr(self.network, "pretrained_cfg", {}) if pretrained else {}
        self.register_buffer("mean", torch.tensor(expected.get("mean", IMAGENET_MEAN)).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(expected.get("std", IMAGENET_STD)).view(1, 3, 1, 1))
        self.encoder = encoder

    @classmethod
    def load(cls, run: "Location | Classifier") -> "Classifier":
        """The classifier of a finished run, on the CPU and in evaluation mode. It needs no download.

        Args:
            run: A folder that `train_classifier` wrote. A `Classifier` is returned as it is.

        Returns:
            The classifier, which is a `BagClassifier` if it was trained on features.
        """
        if isinstance(run, Classifier):
            return run
        description = RUN_FORMAT.read(Path(run, RUN_FILE))
        with torch.random.fork_rng([]):
            encoder = Encoder.load(Path(run, ENCODER_FOLDER)) if description.encoder else None
            classifier = (BagClassifier if description.features else Classifier)(description, encoder=encoder)
        if encoder and encoder.fingerprint != description.encoder:
            raise damaged(Path(run, ENCODER_FOLDER), "it is not the encoder that this run trained with")
        load_weights(classifier._saved_part(), Path(run, WEIGHTS_FILE), description.checksum)
        return classifier.eval()

    def save(self, folder: Location) -> None:
        """Write all that `load` needs into `folder`."""
        if self.encoder:
            self.encoder.save(Path(folder, ENCODER_FOLDER))
        weights = self._saved_part().state_dict()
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

    def _network(self, pretrained: bool, encoder: Encoder | None) -> nn.Module:
        settings, classes = self.description.settings, len(self.description.classes)
        if encoder:
            return LinearHead(encoder.width, classes)
        return build_backbone(settings.backbone, classes, settings.seen_size, pretrained)

    def _saved_part(self) -> nn.Module:
        """An encoder is saved in a folder of its own, which timm or transformers can load."""
        return self.network if self.encoder else self


class BagClassifier(Classifier):
    """From the features of one slide's tiles to a logit for each of `description.classes`. Use `Classifier.load`.

    Example:
        model = Classifier.load("run")
        logits, attention = model.attend(torch.from_numpy(h5py.File("features/slide.h5")["features"][:]))

    Args:
        description: Its settings and classes, and how its features are made.
        pretrained: Not used.
        encoder: Not used.
    """

    network: AttentionHead

    def forward(self, images: Tensor) -> Tensor:
        """1 x classes logits.

        Args:
            images: One slide's tiles, as N x D features.
        """
        return self.attend(images)[0][None]

    def attend(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """A slide's logits, and each tile's share of the attention.

        Args:
            features: N x D, made as `description.features` says.
        """
        if not isinstance(features, Tensor) or features.shape[1:] != self.network.centre.shape or not len(features):
            raise self._wrong_input()
        logits, attention = self.network([features.to(self.network.centre)])
        return logits[0], attention[0]

    def logits(self, views: Tensor) -> Tensor:
        """It takes no `views` of images."""
        raise self._wrong_input()

    def _wrong_input(self) -> InputError:
        return InputError(
            f"This is a slide-level model. It takes a tensor with a row for each tile of one slide: "
            f"{self.description.features}. To score slides, use `predict`."
        )

    def _network(self, pretrained: bool, encoder: Encoder | None) -> nn.Module:
        assert self.description.features
        return AttentionHead(self.description.features.width, len(self.description.classes))

    def _saved_part(self) -> nn.Module:
        return self.network
