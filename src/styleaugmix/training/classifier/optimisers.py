"""A classifier's optimisers, the rates that suit each backbone, and their schedule."""

import math
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, AdamW, Optimizer

from ...models.backbones import timm_learning_rate
from ...models.classifier import Classifier
from ...models.settings import SMALL_CNN, ClassifierSettings
from ...runtime.hardware import has_bfloat16
from .muon import Muon

_WARMUP_SHARE = 0.1
_MUON_GAIN, _HEAD_GAIN = 5, 20
# The learning rate, the passes over the data, and the fewest and the most steps.
_ADAPTING = {"lora": (1e-3, 3, 400, 6000), "all": (3e-5, 3, 400, 6000), "head": (3e-4, 30, 3000, 30_000)}


def backbone_defaults(asked: ClassifierSettings, images: int) -> dict[str, Any]:
    """Where a backbone wants other settings than `small-cnn`, under `adaptive_optimisers`."""
    if asked.adapt:
        rate, passes, fewest_steps, most_steps = _ADAPTING[asked.adapt]
        steps = min(most_steps, max(fewest_steps, math.ceil(passes * images / asked.batch_size)))
        return {"learning_rate": rate, "steps": steps}
    if asked.backbone == SMALL_CNN:
        return {}
    return {"learning_rate": timm_learning_rate(asked.backbone, asked.pretrained)}


def adaptive_optimisers(model: Classifier, settings: ClassifierSettings) -> dict[str, Optimizer]:
    parameters, rate, decay = _trained(model), settings.learning_rate, settings.weight_decay
    if model.encoder and settings.adapt == "all":  # a new head needs a far higher rate than pretrained weights
        return {
            "model": AdamW(_trained(model.encoder), rate, weight_decay=decay, fused=True),
            "head": AdamW(_trained(model.network), rate * _HEAD_GAIN, weight_decay=decay, fused=True),
        }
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


def momentum_optimisers(model: nn.Module, settings: ClassifierSettings) -> dict[str, Optimizer]:
    return {"model": SGD(_trained(model), settings.learning_rate, momentum=0.9, weight_decay=settings.weight_decay)}


def warm_up_and_decay(progress: float) -> float:
    """A linear warm-up, then a cosine decay to 0."""
    if progress < _WARMUP_SHARE:
        return progress / _WARMUP_SHARE
    return (1 + math.cos(math.pi * (progress - _WARMUP_SHARE) / (1 - _WARMUP_SHARE))) / 2


def _trained(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]
