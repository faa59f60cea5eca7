"""From tiles to a finished translator folder."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from ...data.columns import Columns
from ...data.sheets import draw_sheet, save_sheet
from ...data.sources.reading import Data, read_table
from ...data.splits import split_table
from ...data.table import Table
from ...runtime.hardware import Hardware
from ...runtime.loop import CHECKPOINT_FILE, train
from ...translator.colours import colour_statistics
from ...translator.description import Description
from ...translator.locations import DESCRIPTION_FILE
from ...translator.translator import Translator
from ...translator.variety import varied_styles
from ..leaks import IDENTIFYING_ROLES, check_never_seen
from .crops import Crops
from .domains import domain_weights, set_aside_unseen, with_stains
from .quality import measure_quality
from .settings import TranslatorSettings, resolve_settings
from .trainer import StarGanTrainer

_COLOUR_TILES = 2048
_SHEETS, _FEWEST_STEPS_PER_SHEET = 20, 100


def train_translator(
    data: Data,
    out: str | os.PathLike[str],
    *,
    init: str | os.PathLike[str] | Translator | None = None,
    columns: Columns | None = None,
    **options: Any,
) -> Translator:
    """Train a StarGAN v2 on the training rows of `data`, or resume doing so, and return it.

    `options` are the fields of `TranslatorSettings`, such as `preset` and `steps`. `init` is a translator to
    fine-tune, or "default". Each slide is one domain, unless `columns.stain` names another column.
    """
    out = Path(out)
    parent = None if init is None else Translator.load(init)
    settings = resolve_settings(options, parent.description.architecture if parent else None)
    table = read_table(data, columns, innermost="slide")
    if "stain" in table.columns and "domain" not in table.columns:  # so that it can be held out, and is recorded
        table = table.with_column("domain", table.columns["stain"])
    parts = split_table(table, settings.holdout, check_leaks=False)
    if parent and settings.holdout:
        check_never_seen(parent.description, parts["test"], parts["train"])
    table, unseen = set_aside_unseen(with_stains(parts["train"], settings.seed), settings.seed)
    crops, unseen_crops = Crops(table, settings), Crops(unseen, settings) if unseen else None
    hardware = Hardware()
    job = {**asdict(settings), "data": table.fingerprint(), "init": parent and parent.description.checksum}
    with hardware.job(out, "train-translator", job):
        if not (out / DESCRIPTION_FILE).exists():
            hardware.seed(settings.seed, "start")
            translator = _untrained(table, crops, settings, parent)
            _train(translator, crops, settings, hardware, out)
            if hardware.is_main:
                hardware.seed(settings.seed, "quality")
                quality = measure_quality(translator, crops, unseen_crops)
                translator.description = replace(translator.description, quality=quality)
                translator.save(out)
        if hardware.is_main:
            (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    return Translator.load(out)


def _untrained(table: Table, crops: Crops, settings: TranslatorSettings, parent: Translator | None) -> Translator:
    inherited = parent.description.learned_from if parent else {}
    translator = Translator(
        Description(
            architecture=settings.architecture,
            mpp=settings.mpp if table.values("mpp") or settings.source_mpp else None,
            licence=settings.licence,
            steps=settings.steps,
            colour_tiles=min(_COLOUR_TILES, 8 * len(table)),
            domains=table.values("stain"),
            learned_from={
                role: tuple(sorted({*table.values(role), *inherited.get(role, ())})) for role in IDENTIFYING_ROLES
            },
        )
    )
    if parent:
        shared = {
            name: value for name, value in parent.state_dict().items() if "." in name and "per_domain" not in name
        }
        translator.load_state_dict(shared, strict=False)
    translator.domain_weights = domain_weights(table, settings.site_balance)
    translator.tile_domains = torch.multinomial(translator.domain_weights, len(translator.tile_domains), True)
    translator.tile_colours = torch.cat(
        [colour_statistics(crops.draw(d, 96)) for d in translator.tile_domains.split(64)]
    )
    return translator


def _train(translator: Translator, crops: Crops, settings: TranslatorSettings, hardware: Hardware, out: Path) -> None:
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
    train(trainer, hardware, out, settings.steps, settings.seed, "Training the translator")
