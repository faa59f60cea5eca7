"""`train_classifier`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack, overload

from ...augment.guest import TranslatorSource
from ...core.files import Location
from ...core.settings import lists_settings
from ...data.columns import Columns
from ...data.parts import DataSummary
from ...data.sources.reading import Data
from ...models.settings import ClassifierOptions, ClassifierSettings
from ...runtime.hardware import Hardware
from ...runtime.progress import console
from ..methods import method_named
from .fitting import fit
from .kinds import read_labelled
from .runs import Run
from .settings import asked_settings


@overload
def train_classifier(
    data: Data, out: Location, *, labels: Location | None = None, translator: TranslatorSource = None,
    columns: Columns | None = None, device: str | None = None, log_with: str | None = None,
    dry_run: Literal[False] = False, **options: Unpack[ClassifierOptions],
) -> Run: ...  # fmt: skip
@overload
def train_classifier(
    data: Data, out: Location, *, labels: Location | None = None, translator: TranslatorSource = None,
    columns: Columns | None = None, dry_run: Literal[True], **options: Unpack[ClassifierOptions],
) -> DataSummary: ...  # fmt: skip


@lists_settings(ClassifierSettings)
def train_classifier(
    data: Data,
    out: Location,
    *,
    labels: Location | None = None,
    translator: TranslatorSource = None,
    columns: Columns | None = None,
    device: str | None = None,
    log_with: str | None = None,
    dry_run: bool = False,
    **options: Unpack[ClassifierOptions],
) -> Run | DataSummary:
    """Train a classifier, or resume doing so, and score it on every part that it did not train on.

    Args:
        data: Labelled images, in any form that `read_table` takes. Or, for a slide-level model, the .h5 features
            that `embed`, TRIDENT, CLAM or STAMP wrote, as a folder or as files.
        out: The run folder to write.
        labels: For features, a table with a row for each slide: its label, and its hospital and patient if known.
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        columns: The names of columns and folder levels that have no usual name.
        device: Where to train, such as `cpu` or `cuda:1`. Default: a CUDA GPU, or the CPU.
        log_with: `tensorboard` or `wandb`, to send the curves there too.
        dry_run: Check the data and the settings, and stop before anything is written.
        **options: The fields of `ClassifierSettings`.

    Returns:
        The finished run, with its scores, or from a dry run what was understood of the data.

    Example:
        run = train_classifier("patches.csv", "run", holdout="utrecht", backbone="dinov2-small")
        print(run.scores["test"]["balanced_accuracy"])
    """
    asked = asked_settings(options)
    method = method_named(asked.method) if options.get("method") is not None else None
    kind, table, inputs = read_labelled(data, labels, columns, asked.holdout)
    parts = kind.split(table, asked.holdout)
    plan = kind.of(parts, Path(out), method or kind.usual_method(parts["train"]), translator, options)
    kind.check_models([parts], asked)
    if dry_run:
        return plan.parts.summary()
    if Hardware(device).is_main:
        console.print(f"{plan.parts.summary()}\n")
    return fit(replace(plan, inputs=inputs, device=device, log_with=log_with))
