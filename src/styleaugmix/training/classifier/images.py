"""Training a classifier on augmented images."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from ...augment.views import Views
from ...data.batches import CACHE_BYTES
from ...data.table import Table
from ...models.batches import batches_for
from ...models.classifier import Classifier
from ...models.run_description import RunDescription
from ...models.scoring import probabilities_of
from ...runtime.hardware import Hardware
from .trainer import ClassifierTrainer


def augmented(images: Tensor, views: Views, run: RunDescription) -> Tensor:
    """What the network trains on. With two views, all the first ones come before all the second."""
    if run.settings.two_views:
        return torch.cat(views(run.normalising(images) if run.normalising else images))
    return views.recolour(run.as_scanned(images))


class ImageTrainer(ClassifierTrainer):
    def __init__(self, model: Classifier, train: Table, validation: Table, hardware: Hardware, views: Views) -> None:
        super().__init__(model, train, validation, hardware)
        self.views = views.to(hardware.device)
        self._batches = batches_for(self.settings, train, CACHE_BYTES)
        self._stream: Iterator[Tensor] | None = None

    def logits(self, step: int) -> Tensor:
        if self._stream is None:
            steps = range(step, self.settings.steps)
            self._stream = self._batches.ahead(map(self.own_rows, steps), self.hardware.device)
        run = self.model.description
        # A paper translator is a network like any other. A compact one keeps to float32 by itself.
        with self.autocast() if run.translator_preset else nullcontext():
            views = augmented(next(self._stream), self.views, run)
        with self.autocast():
            return self.model.logits(views)  # both views in one batch, so they share batch-norm statistics

    def validation_probabilities(self) -> np.ndarray:
        return probabilities_of(self.model, self.validation)
