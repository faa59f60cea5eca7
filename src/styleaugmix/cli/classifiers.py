"""`train` and `export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import listing
from ..data.columns import Columns
from ..models.settings import ClassifierSettings
from .options import Data, Device, LogWith, OutFolder, Translator, with_settings
from .output import print_scores


@with_settings(ClassifierSettings, columns=Columns)
def train(
    data: Data,
    out: OutFolder,
    translator: Translator = None,
    device: Device = None,
    log_with: LogWith = None,
    **options: Any,
) -> None:
    """Train a classifier on labelled images."""
    from ..runtime.hardware import Hardware
    from ..training.classifier.training import train_classifier

    run = train_classifier(data, out, translator=translator, device=device, log_with=log_with, **options)
    if Hardware(device).is_main:
        print_scores("split", run.scores)
        about = run.description
        print(f"Saved the classifier of step {about.selected_step}, for {listing(about.classes)}, in {out}")


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A run folder, a translator, or `default`.")],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
) -> None:
    """Export a classifier or a translator as ONNX."""
    from ..pipelines.export import export_onnx

    export_onnx(model, out)
    print(f"Wrote {out}")
