"""The rows of the comparison. A new augmentation is one more entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ...augment.baselines import grayscale, he_jitter, match_colour_statistics
from ...augment.randaugment import randaugment
from ...core.errors import InputError, listing
from ...translator.translator import Translator


@dataclass(frozen=True)
class Method:
    summary: str
    recolour: Callable[[Tensor, float, Translator], Tensor] | None = None
    """From uint8 NCHW images, the strength and the translator, to augmented images."""
    strength: float = 1.0
    """The default."""
    published_strength: float | None = None
    """The one that the WILDS protocol uses, where it differs."""
    search: tuple[float, float] = (0.5, 1.0)
    """The strengths that tuning tries."""
    strongest: float = 1.0
    translator: Literal["given", "source", "shipped"] | None = None
    """Which translator it uses: the user's or else the shipped one, one of the training split, or the shipped one."""


def _restain(images: Tensor, strength: float, translator: Translator) -> Tensor:
    return translator.restain(images, translator.sample_styles(len(images)), strength)


METHODS = {
    "erm": Method("No colour augmentation (Deep-All)"),
    "fish": Method("Gradient matching across the training domains"),
    "randaugment": Method(
        "Random generic operations, then cutout",
        lambda images, strength, _: randaugment(images, strength),
        # Eight did best at an unseen hospital, but blacks out most images, and can stop a short run from learning.
        strength=2, search=(1, 10), strongest=20,
    ),
    "he-jitter": Method(
        "H&E jitter on pixels in 0 to 255, as in WILDS",
        lambda images, strength, _: he_jitter(images, strength),
        strength=0.2, published_strength=0.1, search=(0.03, 0.4),
    ),
    "he-jitter-unit": Method(
        "H&E jitter on pixels in 0 to 1",
        lambda images, strength, _: he_jitter(images, strength, white=1),
        strength=0.7, search=(0.2, 1),
    ),
    "grayscale": Method(
        "No colour, at test time too", lambda images, strength, _: grayscale(images, strength), search=(0.9, 1)
    ),
    "colour-stats": Method(
        "The colour mean and covariance of a random tile",
        lambda images, strength, translator: match_colour_statistics(images, translator.tile_colours, strength),
        strength=0.5, search=(0.4, 1), translator="shipped",
    ),
    "styleaugmix-source": Method("Restaining learned from the training split alone", _restain, translator="source"),
    "styleaugmix": Method("Restaining learned from unrelated slides", _restain, translator="given"),
}  # fmt: skip


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(METHODS)}.")
    return METHODS[name]
