"""A pretrained encoder: images in, features out."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from ...augment.geometry import centre_crop
from ...core.errors import InputError, listing
from ...core.files import Location
from ...core.images import to_unit, unpack
from ...core.settings import make_settings
from ...core.tensors import digest
from ...data.seen import Seen
from ...runtime.hardware import autocast
from .description import DESCRIPTION_FILE, ENCODER_FORMAT, EncoderDescription
from .files import ModelFiles, locate
from .loading import read_model
from .names import Pooling
from .network import Network

AnyImages = Image.Image | np.ndarray | Tensor

# A CPU is fastest while a pass's activations stay in its cache, and an accelerator while it is kept full.
_CPU_PIXELS_A_PASS, _ACCELERATOR_PIXELS_A_PASS = 4 * 224**2, 128 * 224**2


class Encoder(nn.Module):
    """Turns images into features, with the scaling and normalising that its network expects. Use `Encoder.load`.

    Example:
        encoder = Encoder.load("dinov2-small")
        features = encoder(images)  # N x encoder.width

    Args:
        network: The pretrained network.
        description: How images are prepared for it, and how its output is pooled.
        seen: The images, slides and patients that it was tuned on here, if any.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, network: Network, description: EncoderDescription, seen: Seen | None = None) -> None:
        super().__init__()
        self.network, self.description, self.seen = network, description, seen
        self.register_buffer("mean", torch.tensor(description.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(description.std).view(3, 1, 1), persistent=False)

    @classmethod
    def load(
        cls, source: "Location | Encoder", *, size: int | None = None, pooling: Pooling | None = None
    ) -> "Encoder":
        """Load an encoder on the CPU, in float32, frozen and in evaluation mode.

        Args:
            source: A short name such as `dinov2-small`, a timm or Hugging Face id, or a folder. An `Encoder` is
                returned as it is or, with another size or pooling, as one that shares its network.
            size: The side that images are scaled to. Default: the model's own.
            pooling: `cls` for the class token, or `cls+mean` to join the mean of the patch tokens to it.
                Default: the model's own.

        Returns:
            The encoder.

        Raises:
            InputError: If the model cannot be had, or a weight is missing or unused.
        """
        encoder = source if isinstance(source, Encoder) else cls(*read_model(locate(source)))
        if encoder is not source:
            encoder.requires_grad_(False).eval()
        if size is None and pooling is None:
            return encoder
        changes = {name: value for name, value in [("size", size), ("pooling", pooling)] if value is not None}
        wanted, name = (
            make_settings(EncoderDescription, asdict(encoder.description) | changes),
            encoder.description.name,
        )
        if size and size != encoder.nearest_size(size):
            raise InputError(f"{name} cannot take images of {size} px. Try {encoder.nearest_size(size)}.")
        if wanted.pooling not in encoder.poolings:
            raise InputError(f"{name} cannot pool by {pooling}. It can by {listing(encoder.poolings)}.")
        return cls(encoder.network, wanted, encoder.seen).to(encoder.mean).train(encoder.training)

    @property
    def width(self) -> int:
        """How many features an image gets."""
        return self.network.width * (2 if self.description.pooling == "cls+mean" else 1)

    @property
    def poolings(self) -> tuple[Pooling, ...]:
        """The poolings that the network allows. The last keeps the most."""
        return ("cls", "cls+mean") if self.network.prefix_tokens else ("pooled",)

    @property
    def device(self) -> torch.device:
        """Where the encoder runs. Move it with `to`."""
        return self.mean.device

    @property
    def fingerprint(self) -> str:
        """A digest of all that decides the features: the weights as loaded or saved, and the description."""
        return hashlib.sha256(repr(replace(self.description, name="", learned_from={})).encode()).hexdigest()

    def nearest_size(self, side: int) -> int:
        """The input size that the network takes which is nearest to `side`."""
        step = self.network.size_step
        return max(1, round(side / step)) * step if step else self.description.size

    def forward(self, images: AnyImages | Sequence[AnyImages]) -> Tensor:
        """The features of images of any size.

        Args:
            images: A PIL image, an HWC or NHWC array, a CHW or NCHW tensor, or a list of those. They are RGB, as
                integers or as floats in 0 to 1, and not normalised.

        Returns:
            N x `width` floats on the encoder's device. N is 1 for a single image.
        """
        batches = images if isinstance(images, list | tuple) else [images]
        return self._joined([self.features(part) for batch in batches for part in self._parts(unpack(batch).on_white)])

    def features(self, pixels: Tensor) -> Tensor:
        """`forward` without its checks, in one pass that gradients flow through, for NCHW images on its device."""
        output = self.network(self._prepared(pixels)).float()
        if self.description.pooling == "pooled":
            return output
        if self.description.pooling == "cls":
            return output[:, 0].contiguous()
        return torch.cat([output[:, 0], output[:, self.network.prefix_tokens :].mean(1)], 1)

    def fast_features(self, pixels: Tensor) -> Tensor:
        """`features` without gradients, for any number of images, in bfloat16 where the hardware has it."""
        with torch.no_grad(), autocast(self.device):
            return self._joined([self.features(part) for part in self._parts(pixels)])

    def save(self, folder: Location) -> None:
        """Write a folder that `Encoder.load` opens offline, and that timm or transformers opens without this package.

        Args:
            folder: Where to write. A model that is already there is replaced.
        """
        folder = Path(folder)
        self.network.save(folder, self.description)
        self.description = replace(self.description, checksum=digest(ModelFiles(folder, folder.name).weights()))
        if self.seen:
            self.seen.save(folder)
        ENCODER_FORMAT.write(folder / DESCRIPTION_FILE, self.description)

    def extra_repr(self) -> str:
        about = self.description
        return f"{about.name!r}, size={about.size}, pooling={about.pooling!r}, width={self.width}"

    def _prepared(self, pixels: Tensor) -> Tensor:
        about, pixels = self.description, to_unit(pixels)
        side = round(about.size / about.crop)
        if pixels.shape[2:] != (side, side):
            pixels = F.interpolate(pixels, side, mode=about.interpolation, antialias=True).clamp(0, 1)
        return ((centre_crop(pixels, about.size) - self.mean) / self.std).to(self.mean.dtype)

    def _parts(self, pixels: Tensor) -> Iterator[Tensor]:
        most = _CPU_PIXELS_A_PASS if self.device.type == "cpu" else _ACCELERATOR_PIXELS_A_PASS
        return (part.to(self.device) for part in pixels.split(max(1, most // self.description.size**2)) if len(part))

    def _joined(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts) if parts else torch.empty(0, self.width, device=self.device)
