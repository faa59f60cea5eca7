"""A run on labelled images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from ...augment.guest import TranslatorSource
from ...core.errors import InputError
from ...data.batches import Batches, usual_size
from ...data.parts import Parts
from ...data.spacing import at_spacing, usual_spacing
from ...data.table import Table
from ...models.batches import batches_for
from ...models.classifier import TRANSLATOR_FOLDER, Classifier
from ...models.encoders.encoder import Encoder
from ...models.labels import training_classes
from ...models.learning import learned_by_encoder, learned_by_translator
from ...models.run_description import RunDescription
from ...models.scoring import probabilities_of
from ...models.settings import ClassifierSettings
from ...runtime.hardware import Hardware
from ...translator.translator import Translator
from ..leaks import check_never_seen
from ..methods import STYLEAUGMIX, Method
from ..own_methods import Transform, own_method
from ..translator.training import train_translator
from .fish import FishTrainer
from .head import HeadTrainer
from .images import ImageTrainer, augmented
from .planning import ELSEWHERE, Plan
from .protocols import Protocol
from .settings import resolve_settings
from .starting import normalising_of, untrained
from .trainer import ClassifierTrainer

_PICTURES = 8


@dataclass(frozen=True)
class ImagePlan(Plan):
    rows = "images"

    mpp: float | None = None

    @classmethod
    def of(
        cls, parts: Parts, folder: Path, method: Method, translator: TranslatorSource, options: Mapping[str, Any]
    ) -> Self:
        if reason := cls.why_unsuited(method, parts["train"]):
            raise InputError(f"{reason} Add a hospital, or choose another method.")
        settings = resolve_settings(options, method, parts["train"])
        mpp = usual_spacing(parts["train"], settings.size, settings.source_mpp)
        parts = _at_training_spacing(parts, settings, mpp) if mpp else parts
        if method.translator not in ("given", "colours"):
            return cls(parts, folder, settings, method, mpp=mpp)
        loaded = Translator.load(translator if method.translator == "given" else None)
        for name in parts.keys() & ELSEWHERE:
            check_never_seen(learned_by_translator(loaded), parts[name], parts["train"])
        return cls(parts, folder, settings, method, loaded, mpp=mpp)

    @classmethod
    def check_models(cls, folds: Sequence[Parts], asked: ClassifierSettings) -> None:
        if asked.adapt:
            learned = learned_by_encoder(Encoder.load(asked.backbone))
            for parts in folds:
                for name in parts.keys() & ELSEWHERE:
                    check_never_seen(learned, parts[name], parts["train"], "encoder")

    @classmethod
    def usual_method(cls, train: Table) -> Method:
        return STYLEAUGMIX

    @classmethod
    def compared(cls, protocol: Protocol) -> Sequence[Method]:
        return protocol.compared

    @classmethod
    def own_method(cls, name: str, transform: Transform, train: Table) -> Method:
        return own_method(name, transform, Batches(train, usual_size(train))[train.spread(4)])

    @classmethod
    def why_unsuited(cls, method: Method, train: Table) -> str | None:
        domains = len(train.values("domain"))
        if method.across_domains and domains < 2:
            return f"{method.name.upper()} needs at least two training domains, and this data has {domains}."
        return None

    def untrained(self, encoder: Encoder | None, hardware: Hardware) -> Classifier:
        rows, settings = self.parts["train"], self.settings
        description = RunDescription(
            replace(settings, backbone=encoder.description.name) if encoder else settings,
            training_classes(self.parts),
            columns=rows.reading.columns,
            mpp=self.mpp,
            normalising=normalising_of(self.method, settings, rows),
        )
        return untrained(description, encoder, rows, hardware.device)

    def trainer(self, model: Classifier, hardware: Hardware) -> ClassifierTrainer:
        settings, method, translator = self.settings, self.method, self.translator
        if method.restains:
            if translator is None:
                translator = train_source_translator(self)
            elif hardware.is_main:  # so that `predict --views` works wherever the run is moved
                translator.save(self.folder / TRANSLATOR_FOLDER)
            model.description = replace(model.description, translator_preset=translator.description.architecture.preset)
        kind = FishTrainer if method.across_domains else HeadTrainer if settings.adapt == "head" else ImageTrainer
        views = method.views(settings.strength, translator, settings.crop)
        return kind(model, self.parts["train"], self.validation, hardware, views)

    def probabilities(self, model: Classifier, table: Table) -> np.ndarray:
        return probabilities_of(model, table)

    def pictures(self, run: RunDescription | None = None) -> Sequence[np.ndarray]:
        train = self.parts["train"]
        images = batches_for(self.settings, train)[train.spread(_PICTURES)]
        if run:
            views = self.method.views(run.settings.strength, self.translator, run.settings.crop).cpu()
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(0)
                images = augmented(images, views, run)[: len(images)]
        return list(images.permute(0, 2, 3, 1).numpy())


def train_source_translator(plan: Plan) -> Translator:
    """The paper's Camelyon17 variant: the training hospitals are the domains, where there are several."""
    rows, settings = plan.parts["train"], plan.settings
    if len(rows.values("domain")) > 1:
        rows = rows.with_column("stain", rows.complete("domain", plan.method.name))
    folder = plan.folder / TRANSLATOR_FOLDER
    return train_translator(
        rows, folder, device=plan.device, preset=settings.translator_preset, steps=settings.translator_steps
    )


def _at_training_spacing(parts: Parts, settings: ClassifierSettings, mpp: float) -> Parts:
    """Other hospitals' images are scored as `predict` would score them."""
    parts = Parts(parts, [*parts.notes, f"The network sees images at {mpp:g} µm/px."], parts.copies)
    for name in (name for name in ELSEWHERE if name in parts):
        parts[name], notes = at_spacing(parts[name], settings.size, mpp, settings.source_mpp)
        parts.notes += [f"{name}: {note}" for note in notes]
    return parts
