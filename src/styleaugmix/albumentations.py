"""`Restain` for pipelines of albumentations, or of AlbumentationsX."""

import os
import random
from typing import Any

import albumentations
import numpy as np
import torch

from .augment import restain
from .augment.guest import TranslatorSource
from .core.randomness import rank_generator
from .core.seeds import derive_seed

_SEEDS = 1 << 62


def _draw_seed(pipeline: random.Random | None) -> int:
    """A seeded pipeline repeats in the main process. In a worker, PyTorch's seed tells workers and epochs apart."""
    if pipeline is not None and torch.utils.data.get_worker_info() is None:
        return derive_seed(pipeline.random(), os.environ.get("RANK")) % _SEEDS
    return int(torch.randint(_SEEDS, (), generator=rank_generator(None)))


class _AlbumentationsHooks:
    """How albumentations asks for draws. AlbumentationsX refuses a transform that defines these itself."""

    p: float
    seed: int | None
    py_random: random.Random

    def get_params(self) -> dict[str, Any]:
        return {"style_seed": self._seed()}

    def should_apply(self, force_apply: bool = False) -> bool:
        return force_apply or self.p == 1 or self._seed() < self.p * _SEEDS

    def _seed(self) -> int:
        return _draw_seed(None if self.seed is None else self.py_random)


class Restain(_AlbumentationsHooks, albumentations.ImageOnlyTransform):
    """Restains the image, and leaves masks, boxes and keypoints alone.

    Args:
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        strength: Blends from the input (0) to the restained image (1).
        p: The chance of a change, or inside `OneOf` this transform's weight.
    """

    def __init__(self, translator: TranslatorSource = None, strength: float = 1.0, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.translator, self.strength = translator, strength
        self._restain = restain.Restain(translator, strength)

    def sample_parameters(self, params: Any, data: Any, targets: Any, sampling: Any) -> Any:
        """How AlbumentationsX asks for draws."""
        from albumentations.core.transform_params import SampledParams

        return SampledParams(params={"style_seed": _draw_seed(sampling.py_random)})

    def apply(self, img: np.ndarray, style_seed: int, **params: Any) -> np.ndarray:
        return self._restain(img, generator=torch.Generator().manual_seed(style_seed))

    def get_transform_init_args(self) -> dict[str, Any]:
        return {"translator": self.translator, "strength": self.strength}
