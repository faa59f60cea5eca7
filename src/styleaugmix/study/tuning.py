"""Random search, with the same trials for every method."""

from dataclasses import replace

import numpy as np

from ..models.settings import ClassifierSettings
from ..training.classifier.methods import METHODS

_RATE_FACTOR = 4.0


def trial_settings(settings: ClassifierSettings, trial: int) -> ClassifierSettings:
    """Trial 0 is the method's default. The others draw its learning rate and its strength, log-uniformly."""
    if trial == 0:
        return settings
    rate, strength = np.random.default_rng(trial).random(2).tolist()
    method = METHODS[settings.method]
    low, high = method.search
    return replace(
        settings,
        learning_rate=float(f"{settings.learning_rate * _RATE_FACTOR ** (2 * rate - 1):.3g}"),
        strength=float(f"{low * (high / low) ** strength:.3g}") if method.recolour else settings.strength,
    )
