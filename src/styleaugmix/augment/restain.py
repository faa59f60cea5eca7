"""Restaining with a fresh random style for each image."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ..core.images import unpack
from ..core.randomness import rank_generator, uniform
from ..translator.translator import Translator, checked_share
from .samples import is_annotation, map_images


class Restain(nn.Module):
    """Restains an image or a batch, and returns it with the type, dtype, size and device that it had.

    `translator` is a folder, a Hugging Face repo id or a `Translator`, and defaults to the shipped one.
    `strength` blends from the input (0) to the restained image (1). `p` is each image's chance of a change.

    >>> Restain()(torch.rand(3, 97, 131)).shape
    torch.Size([3, 97, 131])
    """

    def __init__(
        self, translator: str | os.PathLike[str] | Translator | None = None, strength: float = 1.0, p: float = 1.0
    ) -> None:
        super().__init__()
        self.strength = checked_share("strength", strength)
        self.p = checked_share("p", p)
        self.translator = Translator.load(translator)

    def forward(self, *inputs: Any, generator: Generator | None = None) -> Any:
        """Takes images, or a torchvision sample whose masks, boxes and labels pass through."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        if isinstance(sample, tuple | list | Mapping):
            return map_images(lambda images: self._restain_images(images, generator), sample)
        return sample if is_annotation(sample) else self._restain_images(sample, generator)

    def recolour(self, rgb: Tensor, generator: Generator | None = None) -> Tensor:
        """`forward` without its checks, for NCHW images."""
        translator, count, generator = self.translator, rgb.shape[0], rank_generator(generator)
        restained = translator.restain(rgb, translator.sample_styles(count, generator=generator), self.strength)
        if self.p == 1:
            return restained
        return torch.where(uniform((count, 1, 1, 1), generator, rgb.device) < self.p, restained, rgb)

    def extra_repr(self) -> str:
        return f"strength={self.strength}, p={self.p}"

    def _restain_images(self, images: Any, generator: Generator | None) -> Any:
        batch = unpack(images)
        return batch.restore(self.recolour(batch.rgb, generator))
