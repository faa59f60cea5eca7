"""The styles of an audit, and words for what each does to the images."""

import torch
from torch import Tensor

from ..augment.guest import TranslatorHolder, TranslatorSource
from ..core.images import to_unit
from ..translator.variety import varied_styles

_GLASS_FROM = 0.88
# The words for less and for more of each quality, and the least change that the eye notices, in RGB from 0 to 1.
_WORDS = (
    ("dark", "pale", 0.05),
    ("blue", "pink", 0.04),
    ("dull", "vivid", 0.06),
    ("low contrast", "high contrast", 0.02),
)


class Styles(TranslatorHolder):
    """Some of a translator's named styles."""

    def __init__(self, translator: TranslatorSource, count: int, seed: int) -> None:
        super().__init__(translator)
        self.names = varied_styles(self.translator, count, seed)

    def copies(self, images: Tensor) -> list[Tensor]:
        """NCHW images as scanned, and then in each style."""
        return [images, *(self.translator(images, self.translator.style_named(name)) for name in self.names)]

    def looks(self, images: Tensor) -> dict[str, str]:
        """For each style, how it changes the tissue of these images, such as "pale, blue, high contrast"."""
        tissue = to_unit(images).mean(1) < _GLASS_FROM
        before, *after = (_qualities(copy, tissue) for copy in self.copies(images))
        return {name: _in_words(qualities - before) for name, qualities in zip(self.names, after, strict=True)}


def _qualities(images: Tensor, tissue: Tensor) -> Tensor:
    """The tissue's lightness, red over blue, colourfulness and contrast within an image, as in `_WORDS`."""
    pixels, weights = to_unit(images), tissue / tissue.sum((1, 2), keepdim=True).clamp(min=1)

    def means(values: Tensor) -> Tensor:
        return (values * weights).sum((1, 2))

    lightness = pixels.mean(1)
    contrast = means((lightness - means(lightness)[:, None, None]) ** 2).sqrt()
    each = torch.stack(
        [*map(means, [lightness, pixels[:, 0] - pixels[:, 2], pixels.amax(1) - pixels.amin(1)]), contrast]
    )
    return each.sum(1) / tissue.any((1, 2)).sum().clamp(min=1)


def _in_words(changes: Tensor) -> str:
    words = [
        more if change > 0 else less
        for change, (less, more, least) in zip(changes.tolist(), _WORDS, strict=True)
        if abs(change) >= least
    ]
    return ", ".join(words) or "average"
