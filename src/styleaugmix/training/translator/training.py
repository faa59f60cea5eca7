"""From tiles to a finished translator folder."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

import torch
from PIL import Image

from ...core.settings import lists_settings
from ...data.columns import Columns, Known
from ...data.sheets import draw_sheet, save_sheet
from ...data.sources.reading import Data, input_paths, read_table
from ...data.splits import split_table
from ...data.table import Table
from ...models.learning import learned_by_translator
from ...runtime.hardware import Hardware
from ...runtime.history import tracker_class
from ...runtime.loop import CHECKPOINT_FILE, train
from ...translator.locations import DESCRIPTION_FILE
from ...translator.translator import Translator
from ...translator.variety import varied_styles
from ..leaks import check_never_seen
from .crops import Crops
from .domains import set_aside_unseen, with_stains
from .quality import measure_quality
from .settings import TranslatorOptions, TranslatorSettings, resolve_settings
from .start import untrained
from .trainer import StarGanTrainer

_SHEETS, _FEWEST_STEPS_PER_SHEET = 20, 100


@lists_settings(TranslatorSettings)
def train_translator(
    data: Data,
    out: str | os.PathLike[str],
    *,
    init: str | os.PathLike[str] | Translator | None = None,
    columns: Columns | None = None,
    device: str | torch.device | None = None,
    log_with: str | None = None,
    **options: Unpack[TranslatorOptions],
) -> Translator:
    """Train a StarGAN v2 on the training rows of `data`, or resume doing so.

    Args:
        data: A table, Parquet files, a folder of images, a tile set or a WILDS folder.
        out: The folder to write. The same call resumes in it, unless the data has changed.
        init: A translator to fine-tune, or "default".
        columns: Which column is which. Each slide is one domain, unless `columns.stain` names another column.
        device: Where to train. Default: a CUDA GPU, or the CPU.
        log_with: A tracker to send the loss to as well, such as tensorboard or wandb.
        **options: The fields of `TranslatorSettings`.

    Returns:
        The finished translator, on the CPU.
    """
    out, hardware = Path(out), Hardware(device)
    if log_with:
        tracker_class(log_with)
    parent = None if init is None else Translator.load(init)
    settings = resolve_settings(options, parent.description.architecture if parent else None)
    table = with_stains(_training_rows(data, columns, settings, parent), settings.seed)
    fingerprint = table.fingerprint()
    table, unseen = set_aside_unseen(table, settings.seed)
    crops, unseen_crops = Crops(table, settings), Crops(unseen, settings) if unseen else None
    job = {**asdict(settings), "data": fingerprint, "init": parent and parent.description.checksum}
    how = {"defaults": TranslatorSettings, "inputs": input_paths(data), "scraps": ["samples/*"]}
    with hardware.job(out, "train-translator", job, **how):
        if not (out / DESCRIPTION_FILE).exists():
            hardware.seed(settings.seed, "start")
            translator = untrained(crops, settings, parent)
            _train(translator, crops, settings, hardware, out, log_with)
            if hardware.is_main:
                hardware.seed(settings.seed, "quality")
                quality = measure_quality(translator, crops, unseen_crops)
                translator.description = replace(translator.description, quality=quality)
                translator.save(out)
        if hardware.is_main:
            (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    return Translator.load(out)


def _training_rows(
    data: Data, columns: Columns | None, settings: TranslatorSettings, parent: Translator | None
) -> Table:
    """The rows to learn from, surveyed."""
    table = read_table(data, columns, innermost="slide", known=Known(domains=[settings.holdout]))
    if "stain" in table.columns and "domain" not in table.columns:  # so that it can be held out, and is recorded
        table = table.with_column("domain", table.columns["stain"])
    parts = split_table(table, settings.holdout, check_leaks=False)
    if parent and settings.holdout:
        check_never_seen(learned_by_translator(parent), parts["test"], parts["train"])
    return parts["train"].surveyed()


def _train(
    translator: Translator,
    crops: Crops,
    settings: TranslatorSettings,
    hardware: Hardware,
    out: Path,
    log_with: str | None,
) -> None:
    names = varied_styles(translator, 7)
    domains = torch.tensor([translator.description.domains.index(name) for name in names])
    examples = crops.draw(domains, 96).permute(0, 2, 3, 1).numpy()
    every = max(_FEWEST_STEPS_PER_SHEET, settings.steps // _SHEETS)

    def sample_sheet() -> Image.Image:
        # Row and column n are of one domain, so each column should come to look like the input of its row.
        columns = [examples, *(translator(examples, translator.style_named(name)) for name in names)]
        return draw_sheet(list(zip(*columns, strict=True)), ["input", *names], names)

    def after_step(done: int) -> None:
        if hardware.is_main and (done % every == 0 or done == settings.steps):
            save_sheet(sample_sheet(), out / "samples" / f"step-{done:06}.jpg")

    trainer = StarGanTrainer(translator, crops, settings, hardware, after_step)
    train(trainer, hardware, out, settings.steps, settings.seed, "Training the translator", log_with)
