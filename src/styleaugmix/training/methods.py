"""The rows of a comparison. Each is one record here, and nothing else tests its name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from torch import Tensor

from ..augment.baselines import he_jitter, match_colour_statistics
from ..augment.randaugment import randaugment
from ..augment.style_aug_mix import StyleAugMix
from ..augment.views import Views
from ..core.errors import InputError, listing
from ..models.normalising import Kind
from ..translator.translator import Translator


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    change: Callable[..., Tensor] | None = None
    """From uint8 NCHW views and the strength to augmented views."""
    translator: Literal["given", "source", "colours"] | None = None
    """It restains with the user's translator or one of the training rows, or `change` takes the shipped colours."""
    normalising: Kind | None = None
    across_domains: bool = False
    """Whether it steps through the training domains in turn, and so needs two."""
    strength: float = 1.0
    """The default."""
    published_strength: float | None = None
    """The one that the WILDS protocol uses, where it differs."""
    search: tuple[float, float] = (0.5, 1.0)
    """The strengths that tuning tries."""
    strongest: float = 1.0
    identity: str | None = None
    """Tells a user's transform from another of the same name."""

    @property
    def restains(self) -> bool:
        return self.translator in ("given", "source")

    @property
    def changes_colour(self) -> bool:
        return bool(self.change or self.translator or self.normalising)

    def views(self, strength: float, translator: Translator | None = None, crop: int | None = None) -> Views:
        """The pipeline that this method trains with."""
        if self.restains:
            return StyleAugMix(translator, strength, crop=crop)
        change = self.change
        if change and self.translator:
            change = partial(change, targets=Translator.load(translator).tile_colours)
        return Views(change and partial(change, strength=strength), crop=crop)


ERM = Method("erm", "No colour augmentation (Deep-All)")
FISH = Method("fish", "Gradient matching across the training domains", across_domains=True)
RANDAUGMENT = Method(
    "randaugment", "Random generic operations, then cutout", lambda images, strength: randaugment(images, strength),
    # Eight did best at an unseen hospital, but blacks out most images, and can stop a short run from learning.
    strength=2, search=(1, 10), strongest=20,
)  # fmt: skip
HE_JITTER = Method(
    "he-jitter", "H&E jitter on pixels in 0 to 255, as in WILDS", lambda images, strength: he_jitter(images, strength),
    strength=0.2, published_strength=0.1, search=(0.03, 0.4),
)  # fmt: skip
HE_JITTER_UNIT = Method(
    "he-jitter-unit", "H&E jitter on pixels in 0 to 1", lambda images, strength: he_jitter(images, strength, white=1),
    strength=0.7, search=(0.2, 1),
)  # fmt: skip
GRAYSCALE = Method("grayscale", "No colour, at test time too", normalising="luma", search=(0.9, 1))
REINHARD = Method("reinhard", "Reinhard's normalising, at test time too", normalising="lab-statistics")
MACENKO = Method("macenko", "Macenko's normalising, at test time too", normalising="stain-vectors")
COLOUR_STATS = Method(
    "colour-stats", "The colour mean and covariance of a random tile", match_colour_statistics, "colours",
    strength=0.5, search=(0.4, 1),
)  # fmt: skip
STYLEAUGMIX_SOURCE = Method("styleaugmix-source", "Restaining learned from the training rows", translator="source")
STYLEAUGMIX = Method("styleaugmix", "Restaining learned from unrelated slides", translator="given")

METHODS = {
    method.name: method
    for method in (
        ERM, FISH, RANDAUGMENT, HE_JITTER, HE_JITTER_UNIT, GRAYSCALE, REINHARD, MACENKO, COLOUR_STATS,
        STYLEAUGMIX_SOURCE, STYLEAUGMIX,
    )
}  # fmt: skip


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(METHODS)}.")
    return METHODS[name]
