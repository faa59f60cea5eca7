"""From labelled data to a finished run folder."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...core.errors import InputError
from ...core.seeds import derive_seed
from ...core.tensors import load_tensors, save_tensors
from ...data.columns import Columns
from ...data.sources.reading import Data, read_table
from ...data.splits import HELD_OUT, split_table, with_validation
from ...data.table import Table
from ...models.classifier import RUN_FILE, RUN_FORMAT, TRANSLATOR_FOLDER, Classifier, RunDescription
from ...models.labels import class_numbers, training_classes
from ...models.metrics import all_metrics
from ...models.scoring import probabilities_of
from ...models.settings import ClassifierSettings
from ...runtime.hardware import Hardware, place
from ...runtime.loop import CHECKPOINT_FILE, train
from ...translator.translator import Translator
from ..leaks import check_never_seen
from ..translator.training import train_translator
from .fish import FishTrainer
from .methods import METHODS
from .settings import resolve_settings
from .trainer import ClassifierTrainer

_PROBABILITIES_FILE = "probabilities.safetensors"
TranslatorSource = str | os.PathLike[str] | Translator | None


@dataclass(frozen=True)
class Run:
    """A finished training."""

    folder: Path
    description: RunDescription
    probabilities: dict[str, np.ndarray]
    """For each of `id_val`, `val` and `test` that the data has, a row for each image."""
    scores: dict[str, dict[str, float]]
    """For the same parts, `accuracy`, `balanced_accuracy` and `auroc`, in 0 to 1."""


def train_classifier(
    data: Data,
    out: str | os.PathLike[str],
    *,
    translator: TranslatorSource = None,
    columns: Columns | None = None,
    **options: Any,
) -> Run:
    """Train a classifier, or resume doing so, and score it on every part that it did not train on.

    `options` are the fields of `ClassifierSettings`, such as `method`, `holdout`, `backbone` and `steps`.
    """
    parts = prepare_parts(read_table(data, columns), options.get("holdout"))
    settings = resolve_settings(options, parts["train"])
    return fit(parts, Path(out), settings, choose_translator(settings, translator, parts))


def prepare_parts(table: Table, holdout: str | None) -> dict[str, Table]:
    parts = split_table(table, holdout)
    training_classes(parts)
    return with_validation(parts)


def choose_translator(
    settings: ClassifierSettings, given: TranslatorSource, parts: dict[str, Table]
) -> Translator | None:
    """The ready translator that the method uses, if any, once it is known not to have seen held-out data."""
    kind = METHODS[settings.method].translator
    if kind not in ("given", "shipped"):
        return None
    translator = Translator.load(given if kind == "given" else None)
    for name in parts.keys() & {"val", "test"}:
        check_never_seen(translator.description, parts[name], parts["train"])
    return translator


def train_source_translator(train_part: Table, out: Path, settings: ClassifierSettings) -> Translator:
    """The paper's Camelyon17 variant: the training hospitals are the domains, where there are several."""
    if len(train_part.values("domain")) > 1:
        train_part = train_part.with_column("stain", train_part.complete("domain", "styleaugmix-source"))
    return train_translator(train_part, out, preset=settings.translator_preset, steps=settings.translator_steps)


def fit(parts: dict[str, Table], out: Path, settings: ClassifierSettings, translator: Translator | None) -> Run:
    hardware, classes = Hardware(), training_classes(parts)
    if settings.batch_size % hardware.processes:
        raise InputError(f"--batch-size must be a multiple of the {hardware.processes} processes.")
    held_out = {name: parts[name] for name in HELD_OUT if name in parts}
    job = {
        **asdict(settings),
        "data": {name: part.fingerprint() for name, part in parts.items()},
        "translator": translator and translator.description.checksum,
    }
    # The network is built before the folder is claimed, so that a wrong backbone leaves nothing behind.
    model = None if (out / RUN_FILE).exists() else _untrained(RunDescription(settings, classes))
    with hardware.job(out, "train", job):
        if model and not (out / RUN_FILE).exists():
            _train(model, parts, out, translator, hardware)
        if hardware.is_main:
            (out / CHECKPOINT_FILE).unlink(missing_ok=True)
            if not (out / _PROBABILITIES_FILE).exists():
                classifier = place(Classifier.load(out), hardware.device)
                scored = {name: torch.from_numpy(probabilities_of(classifier, part)) for name, part in held_out.items()}
                save_tensors(out / _PROBABILITIES_FILE, scored)
    saved = load_tensors(out / _PROBABILITIES_FILE)
    probabilities = {name: saved[name].numpy().copy() for name in held_out}
    scores = {name: all_metrics(class_numbers(part, classes), probabilities[name]) for name, part in held_out.items()}
    return Run(out, RUN_FORMAT.read(out / RUN_FILE), probabilities, scores)


def _untrained(description: RunDescription) -> Classifier:
    settings = description.settings
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(derive_seed(settings.seed, "start"))
        model = Classifier(description, settings.pretrained)
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, *settings.size))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"{settings.backbone} cannot take images of this size ({error}). Try --size 224.") from error
    return model.train()


def _train(
    model: Classifier, parts: dict[str, Table], out: Path, translator: Translator | None, hardware: Hardware
) -> None:
    settings = model.description.settings
    restains = METHODS[settings.method].translator in ("given", "source")
    if restains and translator is None:
        translator = train_source_translator(parts["train"], out / TRANSLATOR_FOLDER, settings)
    elif restains and translator and hardware.is_main:
        translator.save(out / TRANSLATOR_FOLDER)  # so that `predict --views` works wherever the run is moved
    kind = FishTrainer if settings.method == "fish" else ClassifierTrainer
    trainer = kind(model, parts["train"], parts["val" if "val" in parts else "id_val"], translator, hardware)
    train(trainer, hardware, out, settings.steps, settings.seed, f"Training {settings.method}")
    if hardware.is_main:
        trainer.best.description = replace(
            model.description,
            translator_preset=translator.description.architecture.preset if restains and translator else None,
            selected_step=int(trainer.best_step),
            validation_score=round(float(trainer.best_score), 6),
        )
        trainer.best.save(out)
