"""The ways to train and select a classifier. Each is one record here, and nothing else tests its name."""

import math
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.optim import Optimizer

from ...core.errors import InputError, listing
from ...data.table import Table
from ...models.classifier import Classifier
from ...models.metrics import accuracy, balanced_accuracy, balanced_standard_error
from ...models.settings import ClassifierSettings
from .. import methods
from ..methods import Method
from .optimisers import adaptive_optimisers, backbone_defaults, momentum_optimisers, warm_up_and_decay

# The paper does not give its weight, and takes the loss from AugMix, whose weight this is.
_AUGMIX_CONSISTENCY = 12.0


@dataclass(frozen=True)
class Protocol:
    name: str
    defaults: Callable[[ClassifierSettings, Method, Table, Container[str]], dict[str, Any]]
    """From what was asked, the method, the training rows and the names of the settings that were given."""
    optimisers: Callable[[Classifier, ClassifierSettings], dict[str, Optimizer]]
    rate_share: Callable[[float], float]
    """From the share of training that is done to the share of the learning rate."""
    weighs_classes: bool
    score: Callable[[np.ndarray], float]
    """Of a validation's `class_tallies`."""
    keeps: Callable[[float, np.ndarray], bool]
    """Whether to keep a checkpoint, given its lead over the best score so far and its tallies."""
    compared: tuple[Method, ...]
    seeds: int
    writes_evaluator_files: bool = False


def fish_epoch_steps(train: Table, batch_size: int) -> int:
    """An epoch of FISH ends when its smallest domain runs out."""
    sizes = np.bincount(train.complete("domain", "FISH").codes)
    return len(sizes) * max(1, int(sizes.min()) // batch_size)


def _standard(asked: ClassifierSettings, method: Method, train: Table, given: Container[str]) -> dict[str, Any]:
    defaults = backbone_defaults(asked, len(train))
    steps = asked.steps if "steps" in given else defaults.get("steps", asked.steps)
    return defaults | {"strength": method.strength, "validate_every": math.ceil(steps / 3), "fish_warmup": steps // 5}


def _wilds(asked: ClassifierSettings, method: Method, train: Table, given: Container[str]) -> dict[str, Any]:
    """The official Camelyon17 setting of WILDS 2.0, and for FISH the recipe that its authors published."""
    official: dict[str, Any] = {
        "backbone": "densenet121",
        "two_views": method.restains,
        "consistency": _AUGMIX_CONSISTENCY,
        "strength": method.published_strength or method.strength,
    }
    if not method.across_domains:
        epoch = math.ceil(len(train) / asked.batch_size)
        return official | {"learning_rate": 1e-3, "weight_decay": 0.01, "steps": 10 * epoch, "validate_every": epoch}
    epoch = fish_epoch_steps(train, asked.batch_size)
    warmup = min(10_000, asked.steps // 10) if "steps" in given else 10_000
    return official | {
        "learning_rate": 1e-4, "weight_decay": 0.0, "size": (224, 224), "steps": warmup + 20 * epoch,
        "validate_every": epoch, "fish_warmup": warmup, "fish_step": 0.01 / len(train.values("domain")),
        "bilinear": True,
    }  # fmt: skip


STANDARD = Protocol(
    "standard",
    _standard,
    adaptive_optimisers,
    warm_up_and_decay,
    weighs_classes=True,
    score=balanced_accuracy,
    # Under a decaying rate the latest is the best trained, so an earlier one must lead by more than noise.
    keeps=lambda lead, tallies: lead >= -balanced_standard_error(tallies),
    compared=(
        methods.ERM, methods.RANDAUGMENT, methods.HE_JITTER, methods.HE_JITTER_UNIT, methods.GRAYSCALE,
        methods.COLOUR_STATS, methods.STYLEAUGMIX,
    ),
    seeds=3,
)  # fmt: skip
WILDS = Protocol(
    "wilds",
    _wilds,
    momentum_optimisers,
    lambda progress: 1.0,
    weighs_classes=False,
    score=accuracy,
    keeps=lambda lead, tallies: lead > 0,  # the earliest of equal scores
    compared=(
        methods.ERM, methods.FISH, methods.RANDAUGMENT, methods.HE_JITTER, methods.STYLEAUGMIX_SOURCE,
        methods.STYLEAUGMIX,
    ),
    seeds=10,
    writes_evaluator_files=True,
)  # fmt: skip
PROTOCOLS = {protocol.name: protocol for protocol in (STANDARD, WILDS)}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise InputError(f"There is no protocol {name!r}. Choose from {listing(PROTOCOLS)}.")
    return PROTOCOLS[name]
