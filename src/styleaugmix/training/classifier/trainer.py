"""One step of any classifier's training, and the choice of its best checkpoint."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ...augment.consistency import consistency_loss
from ...data.batches import Shuffle
from ...data.table import Table
from ...models.classifier import Classifier
from ...models.labels import class_numbers
from ...models.metrics import class_tallies
from ...runtime.hardware import Hardware, place
from ...runtime.loop import Trainer
from .protocols import protocol_named
from .snapshot import Snapshot


class ClassifierTrainer(Trainer):
    """A subclass says how rows become logits."""

    peak_score: Tensor
    best_score: Tensor
    best_step: Tensor

    def __init__(self, model: Classifier, train: Table, validation: Table, hardware: Hardware) -> None:
        super().__init__()
        self.settings = settings = model.description.settings
        self.hardware, self.protocol = hardware, protocol_named(settings.protocol)
        self.model = place(model, hardware.device)
        self.best = Snapshot(model)
        self.optimisers = self.protocol.optimisers(model, settings)
        self.autocast = hardware.autocast if settings.mixed_precision else nullcontext
        self.validation = validation[hardware.own_rows(len(validation))]
        self.register_buffer("peak_score", torch.tensor(-1.0))
        self.register_buffer("best_score", torch.tensor(-1.0))
        self.register_buffer("best_step", torch.tensor(0))
        self._shared_logits = _averaging_gradients(self.logits, model) if hardware.processes > 1 else self.logits

        classes = model.description.classes
        self._shuffle = Shuffle(np.arange(len(train)), settings.seed)
        self._labels = torch.from_numpy(class_numbers(train, classes))
        class_weights = len(train) / self._labels.bincount(minlength=len(classes)).clamp(min=1)
        self._class_weights = class_weights.to(hardware.device) if self.protocol.weighs_classes else None

    def logits(self, step: int) -> Tensor:
        """For `own_rows(step)`. With two views, all the first ones come before all the second."""
        raise NotImplementedError

    def validation_probabilities(self) -> np.ndarray:
        """For the rows of `validation`, which is this process's share."""
        raise NotImplementedError

    def step(self, step: int) -> Tensor:
        loss = self.update(step)
        if self.validates_after(step + 1) or step + 1 == self.settings.steps:
            self._validate(step + 1)
        return loss

    def rows(self, step: int) -> np.ndarray:
        """The rows of a step, for all processes together."""
        return self._shuffle.take(step * self.settings.batch_size, self.settings.batch_size)

    def own_rows(self, step: int) -> np.ndarray:
        return self.rows(step)[self.hardware.own_rows(self.settings.batch_size)]

    def validates_after(self, done: int) -> bool:
        return done % self.settings.validate_every == 0

    def update(self, step: int) -> Tensor:
        settings, hardware = self.settings, self.hardware
        logits = self._shared_logits(step)
        labels = self._labels[self.own_rows(step)].to(hardware.device, non_blocking=True)
        if settings.two_views:
            first, second = logits.chunk(2)
            loss = consistency_loss(first, second, labels, settings.consistency, class_weights=self._class_weights)
        else:
            loss = F.cross_entropy(logits, labels, self._class_weights)
        loss.backward()
        share = self.protocol.rate_share((step + 0.5) / settings.steps)
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share
            optimiser.step()
            optimiser.zero_grad()
        hardware.average(buffer for buffer in self.model.buffers() if buffer.is_floating_point())
        return loss

    def saved_state(self) -> dict[str, Tensor]:
        frozen = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}

    def _validate(self, done: int) -> None:
        self.model.eval()
        labels = class_numbers(self.validation, self.model.description.classes)
        own = class_tallies(labels, self.validation_probabilities())
        self.model.train()
        tallies = self.hardware.total(torch.from_numpy(own).to(self.hardware.device)).cpu().numpy()
        self.validated = self.protocol.score(tallies)
        score = self.peak_score.new_tensor(self.validated)
        if self.protocol.keeps(float(score - self.peak_score), tallies):
            self.best.take()
            self.best_score.copy_(score)
            self.best_step.fill_(done)
        self.peak_score.clamp_(min=score)


def _averaging_gradients(logits: Callable[[int], Tensor], model: nn.Module) -> Callable[[int], Tensor]:
    """`logits` through DDP, which averages gradients over the processes while the backward pass still runs."""

    class Step(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, step: int) -> Tensor:
            return logits(step)

    # All processes start alike. An encoder may have weights that it never uses.
    return DistributedDataParallel(Step(), init_sync=False, find_unused_parameters=True).__call__
