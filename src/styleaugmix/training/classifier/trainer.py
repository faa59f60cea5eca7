"""One step of a classifier's training, and the choice of its best checkpoint."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...augment.consistency import consistency_loss
from ...augment.geometry import centre_crop, draw_warps, warp_images
from ...data.batches import CACHE_BYTES, Batches, Shuffle
from ...data.table import Table
from ...models.classifier import Classifier
from ...models.labels import class_numbers
from ...models.metrics import accuracy, balanced_accuracy, balanced_standard_error, class_tallies
from ...models.scoring import probabilities_of
from ...models.settings import ClassifierSettings
from ...runtime.hardware import Hardware, place
from ...runtime.loop import Trainer
from ...translator.translator import Translator
from .methods import METHODS
from .optimisers import build_optimisers, rate_share


def augmented(images: Tensor, settings: ClassifierSettings, translator: Translator | None) -> Tensor:
    """What the network trains on. With two views, all the first ones come before all the second."""
    if settings.two_views:
        images = torch.cat(
            [
                warp_images(
                    images,
                    draw_warps(len(images), images.device, square=images.shape[2] == images.shape[3]),
                    settings.crop,
                )
                for _ in range(2)
            ]
        )
    elif settings.crop:
        images = centre_crop(images, settings.crop)
    recolour = METHODS[settings.method].recolour
    return recolour(images, settings.strength, translator) if recolour else images  # type: ignore[arg-type]


class ClassifierTrainer(Trainer):
    peak_score: Tensor
    best_score: Tensor
    best_step: Tensor

    def __init__(
        self, model: Classifier, train: Table, validation: Table, translator: Translator | None, hardware: Hardware
    ) -> None:
        super().__init__()
        self.settings = settings = model.description.settings
        self.hardware = hardware
        self.model = model
        self.best = copy.deepcopy(model).requires_grad_(False)
        self.register_buffer("peak_score", torch.tensor(-1.0))
        self.register_buffer("best_score", torch.tensor(-1.0))
        self.register_buffer("best_step", torch.tensor(0))
        place(self, hardware.device)
        translator = translator and translator.to(hardware.device)
        self._augment = lambda images: augmented(images, settings, translator)  # not a submodule, so not saved
        self._autocast = hardware.autocast if settings.mixed_precision else nullcontext

        self._batches = Batches(train, settings.size, CACHE_BYTES)
        self._stream: Iterator[Tensor] | None = None
        self._shuffle = Shuffle(np.arange(len(train)), settings.seed)
        self._labels = torch.from_numpy(class_numbers(train, model.description.classes))
        self._validation = validation[np.arange(len(validation))[hardware.rank :: hardware.processes]]

        class_weights = (len(train) / self._labels.bincount().clamp(min=1)).to(hardware.device)
        self._class_weights = None if settings.protocol == "wilds" else class_weights
        self.optimisers = build_optimisers(model, settings)

    def step(self, step: int) -> Tensor:
        loss = self.update(step)
        if self.validates_after(step + 1) or step + 1 == self.settings.steps:
            self._validate(step + 1)
        return loss

    def rows(self, step: int) -> np.ndarray:
        """The rows of a step, for all processes together."""
        return self._shuffle.take(step * self.settings.batch_size, self.settings.batch_size)

    def validates_after(self, done: int) -> bool:
        return done % self.settings.validate_every == 0

    def update(self, step: int) -> Tensor:
        settings, hardware = self.settings, self.hardware
        if self._stream is None:
            self._stream = self._batches.ahead(map(self._own_rows, range(step, settings.steps)), hardware.device)
        views = self._augment(next(self._stream))
        labels = self._labels[self._own_rows(step)].to(hardware.device, non_blocking=True)
        with self._autocast():
            logits = self.model.logits(views)  # both views in one batch, so they share batch-norm statistics
        if settings.two_views:
            first, second = logits.chunk(2)
            loss = consistency_loss(first, second, labels, settings.consistency, class_weights=self._class_weights)
        else:
            loss = F.cross_entropy(logits, labels, self._class_weights)
        loss.backward()
        hardware.average_gradients(self.model.parameters())
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate_share(settings, step)
            optimiser.step()
            optimiser.zero_grad()
        hardware.average(buffer for buffer in self.model.buffers() if buffer.is_floating_point())
        return loss

    def _own_rows(self, step: int) -> np.ndarray:
        return self.rows(step)[self.hardware.rank :: self.hardware.processes]

    def _validate(self, done: int) -> None:
        labels = class_numbers(self._validation, self.model.description.classes)
        own = class_tallies(labels, probabilities_of(self.model.eval(), self._validation))
        self.model.train()
        tallies = self.hardware.total(torch.from_numpy(own).to(self.hardware.device)).cpu().numpy()
        if self.settings.protocol == "wilds":
            score = self.peak_score.new_tensor(accuracy(tallies))
            chosen = score > self.peak_score  # WILDS keeps the earliest of equal scores
        else:
            # Under a decaying rate the latest is the best trained, so an earlier one must lead by more than noise.
            score = self.peak_score.new_tensor(balanced_accuracy(tallies))
            chosen = score >= self.peak_score - balanced_standard_error(tallies)
        self.peak_score.clamp_(min=score)
        if chosen:
            self.best.load_state_dict(self.model.state_dict())
            self.best_score.copy_(score)
            self.best_step.fill_(done)
