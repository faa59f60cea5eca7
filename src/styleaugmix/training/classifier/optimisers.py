"""A classifier's optimisers, and the schedule of their learning rates."""

import math

import torch
from torch import nn
from torch.optim import SGD, AdamW, Optimizer

from ...models.backbones import SMALL_CNN
from ...models.settings import ClassifierSettings
from ...runtime.hardware import has_bfloat16
from .muon import Muon

_WARMUP_SHARE = 0.1
_MUON_GAIN = 5


def build_optimisers(model: nn.Module, settings: ClassifierSettings) -> dict[str, Optimizer]:
    parameters, rate, decay = list(model.parameters()), settings.learning_rate, settings.weight_decay
    if settings.protocol == "wilds":
        return {"model": SGD(parameters, rate, momentum=0.9, weight_decay=decay)}
    # On a wide network, Muon's own arithmetic would take longer than the step.
    if settings.backbone != SMALL_CNN:
        return {"model": AdamW(parameters, rate, weight_decay=decay, fused=True)}
    first, *hidden = (parameter for parameter in parameters if parameter.ndim == 4)
    others = [first, *(parameter for parameter in parameters if parameter.ndim != 4)]
    precision = torch.bfloat16 if settings.mixed_precision and has_bfloat16(first.device) else torch.float32
    return {
        "model": AdamW(others, rate, weight_decay=decay, fused=True),
        # Both shrink their weights by the same share at each step.
        "hidden": Muon(hidden, rate * _MUON_GAIN, decay / _MUON_GAIN, precision),
    }


def rate_share(settings: ClassifierSettings, step: int) -> float:
    """A linear warm-up, then a cosine decay to 0. WILDS keeps its rate constant."""
    if settings.protocol == "wilds":
        return 1.0
    progress = (step + 0.5) / settings.steps
    if progress < _WARMUP_SHARE:
        return progress / _WARMUP_SHARE
    return (1 + math.cos(math.pi * (progress - _WARMUP_SHARE) / (1 - _WARMUP_SHARE))) / 2
