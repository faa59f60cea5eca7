"""From a plan to a finished run folder."""

from dataclasses import asdict, replace
from typing import Any

from ...core.errors import InputError
from ...data.seen import Seen
from ...models.classifier import TRANSLATOR_FOLDER, Classifier
from ...models.encoders.encoder import Encoder
from ...models.encoders.lora import merge_lora
from ...models.run_description import RUN_FILE
from ...models.settings import ClassifierSettings
from ...runtime.hardware import Hardware
from ...runtime.history import tracker_class
from ...runtime.loop import CHECKPOINT_FILE, train
from ..encoder.leaks import note_learning
from .planning import Plan
from .runs import PROBABILITIES_FILE, Run, read_run, score_held_out
from .starting import load_encoder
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
    model = None if (folder / RUN_FILE).exists() else plan.untrained(encoder, hardware)
    copied = [f"{TRANSLATOR_FOLDER}/*"] if plan.translator else []
    with hardware.job(folder, "train", job, defaults=ClassifierSettings, inputs=plan.inputs, scraps=copied):
        if model and not (folder / RUN_FILE).exists():
            _train(model, plan, hardware)
        scored = (folder / PROBABILITIES_FILE).exists()
        hardware.wait()
        if hardware.is_main:
            (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        if not scored:
            score_held_out(plan, hardware)
    return read_run(folder, plan.parts)


def _job(plan: Plan, encoder: Encoder | None) -> dict[str, Any]:
    """All that decides the result. An encoder counts by its weights, and not by where they are."""
    return {
        **asdict(plan.settings),
        "backbone": encoder.fingerprint if encoder else plan.settings.backbone,
        "data": {name: part.fingerprint() for name, part in plan.parts.items()},
        "translator": plan.translator and plan.translator.description.checksum,
        "transform": plan.method.identity,
    }


def _train(model: Classifier, plan: Plan, hardware: Hardware) -> None:
    settings, trainer = plan.settings, plan.trainer(model, hardware)
    title = f"Training {plan.method.name}"
    train(trainer, hardware, plan.folder, settings.steps, settings.seed, title, plan.log_with)
    if hardware.is_main:
        Seen.of(plan.parts["train"]).save(plan.folder)
        _save_best(trainer, plan)


def _save_best(trainer: ClassifierTrainer, plan: Plan) -> None:
    model = trainer.model
    trainer.best.put_back()
    if model.encoder and trainer.settings.adapt == "lora":
        merge_lora(model.encoder.network)
    if model.encoder and trainer.settings.adapt != "head":
        note_learning(model.encoder, plan.parts["train"], plan.translator)
    model.description = replace(
        model.description, selected_step=int(trainer.best_step), validation_score=round(float(trainer.best_score), 6)
    )
    model.save(plan.folder)
