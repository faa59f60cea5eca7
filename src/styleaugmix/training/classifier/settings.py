"""The settings of a classifier's training, and the two protocols that fill them in."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.settings import make_settings, stated
from ...data.batches import usual_size
from ...data.table import Table
from ...models.backbones import SMALL_CNN, timm_learning_rate
from ...models.settings import MAX_SIDE_PX, ClassifierSettings
from .methods import method_named


def resolve_settings(options: dict[str, Any], train: Table) -> ClassifierSettings:
    """Fill in what `options` leave open, from the protocol, the method and the data."""
    given = stated(options)
    if isinstance(given.get("size"), int):
        given["size"] = (given["size"], given["size"])
    asked = make_settings(ClassifierSettings, given)
    method = method_named(asked.method)
    if asked.method == "fish" and len(train.values("domain")) < 2:
        raise InputError(
            f"FISH needs at least two training domains, and this data has {len(train.values('domain'))}. "
            "Add a hospital, or choose another method."
        )
    defaults: dict[str, Any] = {"strength": method.strength}
    if asked.protocol == "wilds":
        defaults["strength"] = method.published_strength or method.strength
        defaults |= _wilds(asked, train, steps_given="steps" in given)
    else:
        defaults |= {"validate_every": math.ceil(asked.steps / 3), "fish_warmup": asked.steps // 5}
        if asked.backbone != SMALL_CNN:
            defaults["learning_rate"] = timm_learning_rate(asked.backbone, asked.pretrained)
    if method.recolour is None:
        defaults["consistency"] = 0.0
    if "size" not in given | defaults:
        size = usual_size(train)
        if not 16 <= min(size) <= max(size) <= MAX_SIDE_PX:
            raise InputError(f"Images of {size[0]}x{size[1]} px are outside 16 to {MAX_SIDE_PX}. Pass --size.")
        defaults["size"] = size
    settings = make_settings(ClassifierSettings, defaults | given)
    if settings.strength > method.strongest:
        raise InputError(f"The strength of {settings.method} must lie in 0 to {method.strongest:g}.")
    if settings.crop and settings.crop > min(settings.size):
        raise InputError(f"--crop {settings.crop} is larger than the images. Give at most {min(settings.size)}.")
    return settings if settings.two_views else replace(settings, consistency=0.0)


def fish_epoch_steps(train: Table, batch_size: int) -> int:
    """An epoch of FISH ends when its smallest domain runs out."""
    sizes = np.bincount(train.complete("domain", "FISH").codes)
    return len(sizes) * max(1, int(sizes.min()) // batch_size)


def _wilds(asked: ClassifierSettings, train: Table, steps_given: bool) -> dict[str, Any]:
    """The official Camelyon17 setting of WILDS 2.0, and for FISH the recipe that its authors published."""
    official: dict[str, Any] = {
        "backbone": "densenet121",
        "two_views": asked.method.startswith("styleaugmix"),
        "consistency": 12.0,
    }
    if asked.method != "fish":
        epoch = math.ceil(len(train) / asked.batch_size)
        return official | {"learning_rate": 1e-3, "weight_decay": 0.01, "steps": 10 * epoch, "validate_every": epoch}
    epoch = fish_epoch_steps(train, asked.batch_size)
    warmup = min(10_000, asked.steps // 10) if steps_given else 10_000
    return official | {
        "learning_rate": 1e-4, "weight_decay": 0.0, "size": (224, 224), "steps": warmup + 20 * epoch,
        "validate_every": epoch, "fish_warmup": warmup, "fish_step": 0.01 / len(train.values("domain")),
    }  # fmt: skip
