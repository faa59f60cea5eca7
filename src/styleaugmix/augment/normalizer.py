"""Restaining every image to one reference's stain."""

from collections.abc import Callable
from typing import Any, Self

from torch import Tensor

from ..core.images import unpack
from ..translator.translator import checked_share
from .guest import TranslatorHolder, TranslatorSource
from .samples import map_images


class StainNormalizer(TranslatorHolder):
    """Gives images the stain of a reference, and returns them with the type, dtype, size and device that they had.

    It is the deterministic twin of `Restain`, for inference, and so acts in evaluation mode too.

    Args:
        reference: An image of H&E tissue, a batch of one slide's tiles, or a style. A blank image is refused.
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        strength: Blends from the input (0) to the normalised image (1).

    Example:
        >>> import torch
        >>> reference, images = torch.rand(3, 256, 256), torch.rand(8, 3, 96, 96)
        >>> StainNormalizer(reference)(images).shape
        torch.Size([8, 3, 96, 96])
    """

    def __init__(self, reference: Any, translator: TranslatorSource = None, strength: float = 1.0) -> None:
        super().__init__(translator)
        self.strength = checked_share("strength", strength)
        is_style = isinstance(reference, Tensor) and reference.shape[:-1] in ((), (1,))
        style = reference if is_style else self.translator.style_of(reference, pooled=True)
        self.style = self.translator.checked_styles(style.detach(), 1)

    def forward(self, *inputs: Any, source: Any = None) -> Any:
        """Normalise each image.

        Args:
            *inputs: RGB images, or a torchvision sample whose masks, boxes and labels pass through.
            source: Gives all tiles of a slide one colour map. It is images of that slide, or what
                `translator.source_of` made of them. Default: each image's own stain.

        Returns:
            What was given, with its images normalised.
        """
        translator = self.translator
        stain = translator.checked_source(source)

        def normalise(images: Any) -> Any:
            batch = unpack(images)
            styles = self.style.expand(batch.rgb.shape[0], -1)
            return batch.restore(translator.restain(batch.rgb, styles, self.strength, stain))

        return map_images(normalise, inputs[0] if len(inputs) == 1 else inputs)

    def extra_repr(self) -> str:
        return f"strength={self.strength}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # As a buffer, the style would be cast to half precision along with a model.
        super()._apply(fn, recurse)
        self.style = self.style.to(self.translator.domain_weights.device)
        return self
