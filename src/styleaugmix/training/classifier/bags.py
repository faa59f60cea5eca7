"""Training gated attention on bags of features."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from ...data.batches import ImageCache
from ...features.bags import Bags, as_bags
from ...models.classifier import BagClassifier
from ...models.scoring import bag_probabilities
from ...runtime.hardware import Hardware
from .trainer import ClassifierTrainer

# This bounds a step's time and memory. Scoring uses every tile.
_MOST_TILES = 4096
_CACHE_BYTES = 2 << 30


class BagTrainer(ClassifierTrainer):
    def __init__(
        self, model: BagClassifier, train: Bags, validation: Bags, hardware: Hardware, restained: bool
    ) -> None:
        super().__init__(model, train, validation, hardware)
        self._files = files = train.files
        self._copies = [file.copies if restained else 0 for file in files]
        self._features = ImageCache(lambda key: files[key % len(files)].read(key // len(files)), _CACHE_BYTES)

    def logits(self, step: int) -> Tensor:
        views = zip(*(self._views(row) for row in self.own_rows(step).tolist()), strict=True)
        with self.autocast():
            return self.model.network([bag.to(self.hardware.device) for view in views for bag in view])[0]

    def validation_probabilities(self) -> np.ndarray:
        return bag_probabilities(cast(BagClassifier, self.model), as_bags(self.validation))

    def _views(self, row: int) -> list[Tensor]:
        """The same tiles of a slide in different copies, of which the one as scanned may be one."""
        count, wanted = self._files[row].tiles, 1 + self.settings.two_views
        tiles = torch.randperm(count)[:_MOST_TILES] if count > _MOST_TILES else slice(None)
        copies = (torch.randperm(1 + self._copies[row]).tolist() * wanted)[:wanted]

        def features(copy: int) -> Tensor:
            return torch.from_numpy(self._features[copy * len(self._files) + row])[tiles]

        strength = self.settings.strength
        return [features(copy) if strength == 1 else features(0).lerp(features(copy), strength) for copy in copies]
