"""From a plan to a finished run folder."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...data.seen import Seen
from ...models.classifier import TRANSLATOR_FOLDER, Classifier
from ...models.encoders.encoder import Encoder
from ...models.encoders.lora import merge_lora
from ...models.labels import training_classes
from ...models.run_description import RUN_FILE, RunDescription
from ...models.settings import ClassifierSettings
from ...runtime.hardware import Hardware
from ...runtime.history import tracker_class
from ...runtime.loop import CHECKPOINT_FILE, train
from ...translator.translator import Translator
from ..translator.training import train_translator
from .fish import FishTrainer
from .head import HeadTrainer
from .images import ImageTrainer
from .planning import Plan
from .runs import PROBABILITIES_FILE, Run, read_run, score_held_out
from .starting import load_encoder, normalising_of, untrained
from .trainer import ClassifierTrainer


def fit(plan: Plan) -> Run:
    """Train, or resume, or only read a run that is finished."""
    hardware, folder, settings = Hardware(plan.device), plan.folder, plan.settings
    if settings.batch_size % hardware.processes:
        raise InputError(f"--batch-size must be a multiple of the {hardware.processes} processes.")
    if plan.log_with:
        tracker_class(plan.log_with)
    encoder = load_encoder(settings) if settings.adapt else None
    job = _job(plan, encoder)
    # The network is built before the folder is claimed, so that a wrong backbone leaves nothing behind.
    model = None if (folder / RUN_FILE).exists() else _untrained(plan, encoder, hardware)
    copied = [f"{TRANSLATOR_FOLDER}/*"] if plan.translator else []
    with hardware.job(folder, "train", job, defaults=ClassifierSettings, inputs=plan.inputs, scraps=copied):
        if model and not (folder / RUN_FILE).exists():
            _train(model, plan, hardware)
        scored = (folder / PROBABILITIES_FILE).exists()
        hardware.wait()
        if hardware.is_main:
            (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        if not scored:
            score_held_out(folder, plan.parts, hardware)
    return read_run(folder, plan.parts)


def train_source_translator(plan: Plan) -> Translator:
    """The paper's Camelyon17 variant: the training hospitals are the domains, where there are several."""
    rows, settings = plan.parts["train"], plan.settings
    if len(rows.values("domain")) > 1:
        rows = rows.with_column("stain", rows.complete("domain", plan.method.name))
    folder = plan.folder / TRANSLATOR_FOLDER
    return train_translator(rows, folder, preset=settings.translator_preset, steps=settings.translator_steps)


def _job(plan: Plan, encoder: Encoder | None) -> dict[str, Any]:
    """All that decides the result. An encoder counts by its weights, and not by where they are."""
    return {
        **asdict(plan.settings),
        "backbone": encoder.fingerprint if encoder else plan.settings.backbone,
        "data": {name: part.fingerprint() for name, part in plan.parts.items()},
        "translator": plan.translator and plan.translator.description.checksum,
        "transform": plan.method.identity,
    }


def _untrained(plan: Plan, encoder: Encoder | None, hardware: Hardware) -> Classifier:
    rows, settings = plan.parts["train"], plan.settings
    description = RunDescription(
        replace(settings, backbone=encoder.description.name) if encoder else settings,
        training_classes(plan.parts),
        columns=rows.reading.columns,
        mpp=plan.mpp,
        normalising=normalising_of(plan.method, settings, rows),
    )
    return untrained(description, encoder, rows, hardware.device)


def _train(model: Classifier, plan: Plan, hardware: Hardware) -> None:
    settings, method, translator = plan.settings, plan.method, plan.translator
    if method.restains and translator is None:
        translator = train_source_translator(plan)
    elif method.restains and translator and hardware.is_main:
        translator.save(plan.folder / TRANSLATOR_FOLDER)  # so that `predict --views` works wherever the run is moved
    kind = FishTrainer if method.across_domains else HeadTrainer if settings.adapt == "head" else ImageTrainer
    validation = plan.parts["val" if "val" in plan.parts else "id_val"]
    views = method.views(settings.strength, translator, settings.crop)
    trainer = kind(model, plan.parts["train"], validation, hardware, views)
    train(trainer, hardware, plan.folder, settings.steps, settings.seed, f"Training {method.name}", plan.log_with)
    if hardware.is_main:
        preset = translator.description.architecture.preset if method.restains and translator else None
        Seen.of(plan.parts["train"]).save(plan.folder)
        _save_best(trainer, plan.folder, preset)


def _save_best(trainer: ClassifierTrainer, folder: Path, translator_preset: str | None) -> None:
    model = trainer.model
    trainer.best.put_back()
    if model.encoder and trainer.settings.adapt == "lora":
        merge_lora(model.encoder.network)
    model.description = replace(
        model.description,
        translator_preset=translator_preset,
        selected_step=int(trainer.best_step),
        validation_score=round(float(trainer.best_score), 6),
    )
    model.save(folder)
