"""What some methods do to every image before the network sees it, in training and afterwards alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ..augment.baselines import grayscale
from ..augment.macenko import macenko, macenko_reference
from ..augment.reinhard import reinhard, reinhard_reference
from ..core.images import from_unit, to_unit

Kind = Literal["luma", "lab-statistics", "stain-vectors"]

# For each kind, how to measure a reference on some images, and how to move images to it.
_STEPS: dict[Kind, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    "luma": (lambda images: torch.empty(0), lambda images, reference: grayscale(images)),
    "lab-statistics": (reinhard_reference, reinhard),
    "stain-vectors": (macenko_reference, macenko),
}


@dataclass(frozen=True)
class Normalising:
    kind: Kind
    strength: float
    reference: tuple[float, ...] = ()

    @classmethod
    def fitted(cls, kind: Kind, strength: float, images: Tensor) -> "Normalising":
        """To the typical colours of some NCHW training images."""
        measure, _ = _STEPS[kind]
        return cls(kind, strength, tuple(measure(images).tolist()))

    def __call__(self, images: Tensor) -> Tensor:
        _, move = _STEPS[self.kind]
        pixels = to_unit(images)
        with torch.autocast(images.device.type, enabled=False):
            moved = move(pixels, torch.tensor(self.reference))
        return from_unit(pixels + (moved - pixels) * self.strength, images.dtype)
