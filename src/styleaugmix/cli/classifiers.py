"""`train` and `export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import InputError, listing
from ..data.columns import Columns
from ..models.settings import ClassifierSettings
from .options import Data, Device, LogWith, Overwrite, Translator, with_settings
from .output import print_scores

Labels = Annotated[
    Path | None, Option(help="Where DATA is .h5 features: a table of slides, with their labels and hospitals.")
]


@with_settings(ClassifierSettings, columns=Columns)
def train(
    data: Data,
    out: Annotated[Path | None, Option(help="The folder to write. The same command resumes in it.")] = None,
    labels: Labels = None,
    translator: Translator = None,
    device: Device = None,
    log_with: LogWith = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what was understood of the data, and stop.")] = False,
    **options: Any,
) -> None:
    """Train a classifier on labelled images, or a slide-level model on features."""
    if out is None and not dry_run:
        raise InputError("Give the folder to write as --out.")
    from ..runtime.hardware import Hardware
    from ..training.classifier.training import train_classifier

    if out is None or dry_run:
        print(train_classifier(data, out or "", labels=labels, translator=translator, dry_run=True, **options))
        return
    run = train_classifier(data, out, labels=labels, translator=translator, device=device, log_with=log_with, **options)
    if Hardware(device).is_main:
        print_scores("split", run.scores)
        about = run.description
        print(f"Saved the classifier of step {about.selected_step}, for {listing(about.classes)}, in {out}")


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A run folder, a translator, or `default`.")],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Export a classifier or a translator as ONNX."""
    from ..pipelines.export import export_onnx

    export_onnx(model, out, overwrite=overwrite)
    print(f"Wrote {out}")
