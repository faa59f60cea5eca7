"""Training only a head, on the features of a few augmented copies that are embedded once."""

import numpy as np
import torch
from torch import Tensor

from ...augment.views import Views
from ...data.table import Table
from ...models.batches import batches_for
from ...models.classifier import Classifier
from ...runtime.hardware import Hardware
from ...runtime.progress import progress
from .images import augmented
from .trainer import ClassifierTrainer

_ROUNDS = 2


class HeadTrainer(ClassifierTrainer):
    def __init__(self, model: Classifier, train: Table, validation: Table, hardware: Hardware, views: Views) -> None:
        super().__init__(model, train, validation, hardware)
        self.views = views.to(hardware.device)
        self._copies = self._embedded(train, _ROUNDS)
        self._validation_features = self._embedded(self.validation, 0)[:, 0]

    def logits(self, step: int) -> Tensor:
        rows = torch.from_numpy(self.own_rows(step))
        # Each image's views are different copies of it, the one as scanned among them.
        picks = torch.rand(len(rows), self._copies.shape[1]).argsort(1)[:, : 1 + self.settings.two_views]
        return self.model.network(self._copies[rows, picks.T].flatten(0, 1).to(self.hardware.device))

    @torch.no_grad()
    def validation_probabilities(self) -> np.ndarray:
        return self.model.network(self._validation_features.to(self.hardware.device)).softmax(1).cpu().numpy()

    @torch.no_grad()
    def _embedded(self, table: Table, rounds: int) -> Tensor:
        """Images x copies x features: each image as scanned, then its views from that many rounds."""
        encoder, run, hardware = self.model.encoder, self.model.description, self.hardware
        assert encoder is not None
        encoder.eval()
        features = torch.empty(len(table), 1 + rounds * (1 + self.settings.two_views), encoder.width)
        done = 0
        with progress("Embedding", len(table), show=hardware.is_main) as update:
            for images in batches_for(self.settings, table).in_order(hardware.device):
                hardware.seed(self.settings.seed, "copies", done)
                copies = [run.as_scanned(images), *(augmented(images, self.views, run) for _ in range(rounds))]
                with self.autocast():
                    embedded = torch.cat([encoder.features(copy) for copy in copies])
                features[done : done + len(images)] = embedded.unflatten(0, (-1, len(images))).transpose(0, 1)
                update(done := done + len(images))
        return features
