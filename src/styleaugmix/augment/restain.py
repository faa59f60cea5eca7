"""Restaining with a fresh random style for each image."""

from typing import Any

import torch
from torch import Generator, Tensor

from ..core.images import unpack
from ..core.randomness import rank_generator, uniform
from ..translator.translator import checked_share
from .guest import TranslatorHolder, TranslatorSource
from .samples import map_images


class Restain(TranslatorHolder):
    """Restains an image or a batch, and returns it with the type, dtype, size and device that it had.

    In evaluation mode it passes its input through, as dropout does.

    Args:
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        strength: Blends from the input (0) to the restained image (1).
        p: Each image's chance of a change.

    Example:
        >>> Restain()(torch.rand(3, 97, 131)).shape
        torch.Size([3, 97, 131])
    """

    def __init__(self, translator: TranslatorSource = None, strength: float = 1.0, p: float = 1.0) -> None:
        super().__init__(translator)
        self.strength = checked_share("strength", strength)
        self.p = checked_share("p", p)

    def forward(self, *inputs: Any, generator: Generator | None = None) -> Any:
        """Restain each image with a style of its own.

        Args:
            *inputs: RGB images, or a torchvision sample whose masks, boxes and labels pass through.
            generator: The source of random draws, in place of PyTorch's own.

        Returns:
            What was given, with its images restained.
        """

        def restain(images: Any) -> Any:
            batch = unpack(images)
            return batch.restore(self.recolour(batch.rgb, generator))

        sample = inputs[0] if len(inputs) == 1 else inputs
        return map_images(restain, sample) if self.training else sample

    def recolour(self, rgb: Tensor, generator: Generator | None = None) -> Tensor:
        """`forward` without its checks, in either mode.

        Args:
            rgb: NCHW images with three channels.
            generator: The source of random draws.
        """
        translator, count, generator = self.translator, rgb.shape[0], rank_generator(generator)
        restained = translator.restain(rgb, translator.sample_styles(count, generator=generator), self.strength)
        if self.p == 1:
            return restained
        return torch.where(uniform((count, 1, 1, 1), generator, rgb.device) < self.p, restained, rgb)

    def extra_repr(self) -> str:
        return f"strength={self.strength}, p={self.p}"
