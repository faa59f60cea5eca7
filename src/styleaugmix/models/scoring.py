"""From a classifier and a table to class probabilities."""

from contextlib import nullcontext
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..augment.restain import Restain
from ..data.table import Table
from ..features.bags import Bags
from ..features.files import FeatureFile
from ..runtime.hardware import autocast
from ..runtime.loop import Diverged
from ..runtime.progress import progress
from .batches import batches_for
from .classifier import BagClassifier, Classifier


def probabilities_of(
    classifier: Classifier, table: Table, restain: Restain | None = None, views: int = 0, show: bool = False
) -> np.ndarray:
    generator = torch.Generator().manual_seed(0)
    result = np.empty((len(table), len(classifier.description.classes)), np.float32)
    done = 0
    with progress("Predicting", len(table), show=show) as update:
        for images in batches_for(classifier.description.settings, table).in_order(classifier.mean.device):
            result[done : done + len(images)] = batch_probabilities(classifier, images, restain, views, generator)
            update(done := done + len(images))
    return result


def batch_probabilities(
    classifier: Classifier,
    images: Tensor,
    restain: Restain | None = None,
    views: int = 0,
    generator: torch.Generator | None = None,
) -> np.ndarray:
    """For uint8 NCHW images on any device, from the mean logits of each and of that many restained copies."""
    images = images.to(classifier.mean.device, non_blocking=True)
    copies = (restain(images, generator=generator) for _ in range(views)) if restain else ()
    logits = torch.stack([fast_logits(classifier, each) for each in chain([images], copies)]).mean(0)
    return _checked_probabilities(logits)


def bag_probabilities(classifier: BagClassifier, bags: Bags) -> np.ndarray:
    rows = [bag_scores(classifier, file)[0] for file in bags.files]
    return np.array(rows, np.float32).reshape(len(bags), len(classifier.description.classes))


def bag_scores(classifier: BagClassifier, file: FeatureFile) -> tuple[np.ndarray, np.ndarray]:
    """A slide's probabilities, and its tiles' attention, from all of them as scanned."""
    with torch.no_grad():
        logits, attention = classifier.attend(torch.from_numpy(file.read()))
    return _checked_probabilities(logits), attention.cpu().numpy()


def _checked_probabilities(logits: Tensor) -> np.ndarray:
    probabilities = logits.softmax(-1).cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise Diverged("The classifier's scores are not finite. Train in a new folder with a lower --learning-rate.")
    return probabilities


def fast_logits(classifier: Classifier, images: Tensor) -> Tensor:
    precision = autocast(images.device) if classifier.description.settings.mixed_precision else nullcontext()
    with torch.no_grad(), precision:
        return classifier(images)
