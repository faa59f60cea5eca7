"""`train_classifier`."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from ...augment.guest import TranslatorSource
from ...core.files import Location
from ...core.settings import lists_settings
from ...data.columns import Columns
from ...data.sources.reading import Data, read_table
from ...models.settings import ClassifierOptions, ClassifierSettings
from ..methods import method_named
from .fitting import fit
from .planning import plan_run, prepare_parts
from .runs import Run
from .settings import asked_settings


@lists_settings(ClassifierSettings)
def train_classifier(
    data: Data,
    out: Location,
    *,
    translator: TranslatorSource = None,
    columns: Columns | None = None,
    device: str | None = None,
    log_with: str | None = None,
    **options: Unpack[ClassifierOptions],
) -> Run:
    """Train a classifier, or resume doing so, and score it on every part that it did not train on.

    Args:
        data: Labelled images, in any form that `read_table` takes.
        out: The run folder to write.
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        columns: The names of columns and folder levels that have no usual name.
        device: Where to train, such as `cpu` or `cuda:1`. Default: a CUDA GPU, or the CPU.
        log_with: `tensorboard` or `wandb`, to send the curves there too.
        **options: The fields of `ClassifierSettings`.

    Returns:
        The finished run, with its scores.

    Example:
        run = train_classifier("patches.csv", "run", holdout="utrecht", backbone="dinov2-small")
        print(run.scores["test"]["balanced_accuracy"])
    """
    asked = asked_settings(options)
    method = method_named(asked.method)
    parts = prepare_parts(read_table(data, columns), asked.holdout)
    plan = plan_run(parts, Path(out), method, translator, options)
    return fit(replace(plan, device=device, log_with=log_with))
