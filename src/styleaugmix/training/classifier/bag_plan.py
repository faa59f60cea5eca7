"""A run on bags of features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch

from ...augment.guest import TranslatorSource
from ...core.errors import InputError, listing
from ...core.seeds import derive_seed
from ...core.settings import stated
from ...data.parts import Parts
from ...data.splits import are_strays, split_table
from ...data.table import Table
from ...features.bags import Bags, as_bags, check_tiles_apart
from ...features.reading import left_out
from ...models.classifier import BagClassifier, Classifier
from ...models.encoders.encoder import Encoder
from ...models.labels import training_classes
from ...models.run_description import RunDescription
from ...models.scoring import bag_probabilities
from ...models.settings import ATTENTION, ClassifierSettings
from ...runtime.hardware import Hardware
from ..leaks import check_never_seen, leak
from ..methods import ERM, STYLEAUGMIX, Method
from ..own_methods import Transform
from .bags import BagTrainer
from .planning import ELSEWHERE, Plan
from .protocols import STANDARD, Protocol
from .settings import filled_in
from .trainer import ClassifierTrainer

_METHODS = (ERM, STYLEAUGMIX)
_SETTINGS = frozenset({
    "method", "protocol", "holdout", "seed", "steps", "batch_size", "learning_rate", "weight_decay", "two_views",
    "consistency", "strength", "validate_every", "mixed_precision",
})  # fmt: skip
_DEFAULTS: dict[str, Any] = {"backbone": ATTENTION, "batch_size": 16, "learning_rate": 1e-3}
_PASSES, _FEWEST_STEPS = 20, 300
_SAMPLED_SLIDES, _SAMPLED_TILES = 128, 64


@dataclass(frozen=True)
class BagPlan(Plan):
    rows = "slides"

    @classmethod
    def split(cls, table: Table, holdout: str | None) -> Parts:
        table.check_settled("label")
        if "label" not in table.columns:
            raise InputError("The table of slides has no label column. Name it with --label-column.")
        labelled = table.columns["label"].codes >= 0
        bags = as_bags(table[labelled])
        marked = split_table(bags, holdout, check_leaks=False)
        for held_out in (name for name in ELSEWHERE if name in marked):
            for seen in list(marked)[: list(marked).index(held_out)]:
                check_tiles_apart(as_bags(marked[seen]), as_bags(marked[held_out]), (seen, held_out))
        parts = super().split(bags, holdout)
        parts.notes += [*bags.notes, f"Each tile has {bags.description}."]
        if unlabelled := table[~labelled].values("slide"):
            parts.notes.append(left_out("label", unlabelled))
        copies = np.array([file.copies for file in as_bags(parts["train"]).files])
        if copies.any() and not copies.all():
            parts.notes.append(f"{(copies == 0).sum():,} training slides have no restained copies, as the others do.")
        return parts

    @classmethod
    def of(
        cls, parts: Parts, folder: Path, method: Method, translator: TranslatorSource, options: Mapping[str, Any]
    ) -> Self:
        given, train = stated(options) | {"method": method.name}, as_bags(parts["train"])
        if reason := cls.why_unsuited(method, train):
            raise InputError(reason)
        unsuited = sorted(given.keys() - _SETTINGS) + ["translator"] * (translator is not None)
        if unsuited or given.get("protocol", STANDARD.name) != STANDARD.name:
            flag = (unsuited or ["protocol"])[0].replace("_", "-")
            raise InputError(f"--{flag} is for images, and the data is features, which are made already. Leave it out.")
        if method.restains or train.description.normalised:
            _check_never_seen("translator", parts)
        batch_size = given.get("batch_size", _DEFAULTS["batch_size"])
        steps: Any = given.get("steps", max(_FEWEST_STEPS, math.ceil(_PASSES * len(train) / batch_size)))
        defaults = _DEFAULTS | {"steps": steps, "validate_every": math.ceil(steps / 3), "two_views": method.restains}
        return cls(parts, folder, filled_in(defaults | given, method), method)

    @classmethod
    def check_models(cls, folds: Sequence[Parts], asked: ClassifierSettings) -> None:
        for parts in folds:
            _check_never_seen("encoder", parts)

    @classmethod
    def usual_method(cls, train: Table) -> Method:
        return ERM if cls.why_unsuited(STYLEAUGMIX, train) else STYLEAUGMIX

    @classmethod
    def compared(cls, protocol: Protocol) -> Sequence[Method]:
        return _METHODS

    @classmethod
    def own_method(cls, name: str, transform: Transform, train: Table) -> Method:
        raise InputError(f"{name} changes pixels, and the data is features. Apply it to the tiles, and embed those.")

    @classmethod
    def why_unsuited(cls, method: Method, train: Table) -> str | None:
        if method.name not in (usable := [each.name for each in _METHODS]):
            return f"{method.name} needs images, and the data is features. Choose from {listing(usable)}."
        if method.restains and not any(file.copies for file in as_bags(train).files):
            return f"{method.name} needs restained copies, and these features have none. Make them with embed --copies."
        return None

    def untrained(self, encoder: Encoder | None, hardware: Hardware) -> Classifier:
        train = as_bags(self.parts["train"])
        description = RunDescription(
            self.settings, training_classes(self.parts), columns=train.reading.columns, features=train.description
        )
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(derive_seed(self.settings.seed, "start"))
            model = BagClassifier(description)
        model.network.standardise_like(_sample(train))
        return model

    def trainer(self, model: Classifier, hardware: Hardware) -> ClassifierTrainer:
        train, validation = as_bags(self.parts["train"]), as_bags(self.validation)
        return BagTrainer(cast(BagClassifier, model), train, validation, hardware, self.method.restains)

    def probabilities(self, model: Classifier, table: Table) -> np.ndarray:
        return bag_probabilities(cast(BagClassifier, model), as_bags(table))


def _sample(train: Bags) -> torch.Tensor:
    """Tiles from all over some of the slides."""
    files = as_bags(train[train.spread(_SAMPLED_SLIDES)]).files
    return torch.cat([torch.tensor(file.read()[:: math.ceil(file.tiles / _SAMPLED_TILES)]) for file in files])


def _check_never_seen(maker: str, parts: Parts) -> None:
    """Refuse features whose `encoder`, or `translator`, learned from held-out data.

    Held-out slides may have been embedded without the translator, so a training slide's record of it counts too.
    """
    train = as_bags(parts["train"])
    used = {file.description.translator: file for file in train.files}.values()
    for held_out in (as_bags(parts[name]) for name in ELSEWHERE if name in parts):
        for file in used:
            if learned := file.learned().get(maker):
                check_never_seen(replace(learned, learned_images=b""), held_out, train, maker)
        for file in held_out.files:
            if (learned := file.learned().get(maker)) and not are_strays(
                count := len(learned.seen.digests), file.tiles
            ):
                raise leak(maker, f"{count:,} images of the held-out slide {file.path}")
