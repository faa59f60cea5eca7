"""The paper's augmentation: two warped views of each image, each restained with its own style."""

from torch import Generator, Tensor

from .guest import TranslatorSource
from .restain import Restain
from .views import Views


class StyleAugMix(Views):
    """Makes two warped, restained views of an image, a batch or a sample, for `consistency_loss`.

    Masks, boxes and keypoints are warped with their image, and labels pass through. In evaluation mode, both
    views are the input itself.

    Args:
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        strength: Blends from the warped image (0) to the restained one (1).
        p: Each view's chance of being restained.
        shared_warp: Whether both views get one warp, so that their pixels correspond. By default they do where
            the sample has masks, boxes or keypoints, since a per-pixel loss needs it.
        crop: Make only a central square of this side.

    Example:
        >>> import torch
        >>> first, second = StyleAugMix()(torch.rand(8, 3, 96, 96))
        >>> first.shape, torch.equal(first, second)
        (torch.Size([8, 3, 96, 96]), False)
    """

    def __init__(
        self,
        translator: TranslatorSource = None,
        strength: float = 1.0,
        p: float = 1.0,
        shared_warp: bool | None = None,
        crop: int | None = None,
    ) -> None:
        super().__init__(shared_warp=shared_warp, crop=crop)
        self.restain = Restain(translator, strength, p)

    def recolour(self, rgb: Tensor, generator: Generator | None = None) -> Tensor:
        return self.restain.recolour(rgb, generator)
