"""FISH (Shi et al. 2021): a step on each domain in turn, then only part of the way to where those led."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.seeds import derive_seed
from ...data.batches import Shuffle
from ...data.table import Table
from ...models.classifier import Classifier
from .images import ImageTrainer
from .protocols import fish_epoch_steps
from .snapshot import Snapshot


class FishTrainer(ImageTrainer):
    """Each inner step counts as one step, so that FISH gets the same budget as the other methods."""

    def __init__(self, model: Classifier, train: Table, *rest: Any) -> None:
        super().__init__(model, train, *rest)
        self.anchor = Snapshot(self.model)
        domains = train.columns["domain"].codes
        self._domains = len(train.values("domain"))
        self._epoch_steps = fish_epoch_steps(train, self.settings.batch_size)
        self._shuffles = lru_cache(2)(
            lambda epoch: [
                Shuffle(np.flatnonzero(domains == d), self.settings.seed, epoch, d) for d in range(self._domains)
            ]
        )

    def rows(self, step: int) -> np.ndarray:
        settings = self.settings
        if step < settings.fish_warmup:
            return super().rows(step)
        epoch, within = divmod(step - settings.fish_warmup, self._epoch_steps)
        visit, turn = divmod(within, self._domains)
        domain = np.random.default_rng(derive_seed(settings.seed, epoch, visit)).permutation(self._domains)[turn]
        return self._shuffles(epoch)[domain].take(visit * settings.batch_size, settings.batch_size)

    def validates_after(self, done: int) -> bool:
        # Between outer updates the weights are only provisional, so validation waits for the next one.
        taken = done - self.settings.fish_warmup
        return taken > 0 and taken % self._domains == 0 and taken % self.settings.validate_every < self._domains

    def update(self, step: int) -> Tensor:
        taken = step - self.settings.fish_warmup
        if taken == 0:
            self.anchor.take()
        optimiser = self.optimisers["model"]
        if taken >= 0 and taken % self._epoch_steps == 0 and isinstance(optimiser, torch.optim.SGD):
            optimiser.state.clear()  # momentum resets with each epoch
        loss = super().update(step)
        if taken >= 0 and ((taken + 1) % self._domains == 0 or step + 1 == self.settings.steps):
            self.anchor.meet(self.settings.fish_step)
        return loss
