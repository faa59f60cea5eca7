"""From a classifier and a table to class probabilities."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from ..augment.restain import Restain
from ..data.batches import Batches
from ..data.table import Table
from ..runtime.hardware import autocast
from ..runtime.loop import Diverged
from ..runtime.progress import progress
from .classifier import Classifier


def probabilities_of(
    classifier: Classifier, table: Table, restain: Restain | None = None, views: int = 0, show: bool = False
) -> np.ndarray:
    generator = torch.Generator().manual_seed(0)
    result = np.empty((len(table), len(classifier.description.classes)), np.float32)
    done = 0
    with progress("Predicting", len(table), show=show) as update:
        for images in Batches(table, classifier.description.settings.size).in_order(classifier.mean.device):
            logits = fast_logits(classifier, images)
            for _ in range(views if restain else 0):
                logits += fast_logits(classifier, restain(images, generator=generator))  # type: ignore[misc]
            result[done : done + len(images)] = (logits / (1 + views)).softmax(1).cpu().numpy()
            update(done := done + len(images))
    if not np.isfinite(result).all():
        raise Diverged("The classifier's scores are not finite. Train in a new folder with a lower --learning-rate.")
    return result


def fast_logits(classifier: Classifier, images: Tensor) -> Tensor:
    precision = autocast(images.device) if classifier.description.settings.mixed_precision else nullcontext()
    with torch.no_grad(), precision:
        return classifier(images)
