"""`Restain` for albumentations pipelines."""

import os
from typing import Any

import albumentations
import numpy as np
import torch

from .augment import restain
from .core.randomness import rank_generator
from .core.seeds import derive_seed
from .translator.translator import Translator


class Restain(albumentations.ImageOnlyTransform):
    """Restains the image, and leaves masks, boxes and keypoints alone. Arguments are as for `styleaugmix.Restain`."""

    def __init__(
        self, translator: str | os.PathLike[str] | Translator | None = None, strength: float = 1.0, p: float = 1.0
    ) -> None:
        # The chance is drawn below, since the pipeline's own generator repeats itself in loader workers.
        super().__init__(p=1.0)
        self.translator, self.strength = translator, strength
        self._restain = restain.Restain(translator, strength, p)

    def get_params(self) -> dict[str, Any]:
        # A seeded pipeline repeats in the main process. In a worker, PyTorch's seed tells workers and epochs apart.
        if self.seed is not None and torch.utils.data.get_worker_info() is None:
            return {"style_seed": derive_seed(self.py_random.random(), os.environ.get("RANK"))}
        return {"style_seed": int(torch.randint(1 << 62, (), generator=rank_generator(None)))}

    def apply(self, img: np.ndarray, *args: Any, style_seed: int, **params: Any) -> np.ndarray:
        return self._restain(img, generator=torch.Generator().manual_seed(style_seed))

    def get_transform_init_args(self) -> dict[str, Any]:
        return {"translator": self.translator, "strength": self.strength, "p": self._restain.p}
