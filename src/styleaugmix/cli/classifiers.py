"""`train`, `predict` and `export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import listing
from .options import (
    CLASSIFIER_OPTIONS,
    COLUMN_OPTIONS,
    Data,
    Holdout,
    OutFolder,
    Seed,
    Translator,
    option,
    with_options,
)
from .output import print_scores

_METHODS = "Or erm, fish, randaugment, he-jitter, he-jitter-unit, grayscale, colour-stats, styleaugmix-source."


@with_options(strength=option(float, "The augmentation's strength. Default: the method's."), **CLASSIFIER_OPTIONS)
def train(
    data: Data,
    out: OutFolder,
    holdout: Holdout = None,
    method: Annotated[str, Option(help=_METHODS)] = "styleaugmix",
    translator: Translator = None,
    seed: Seed = 0,
    **options: Any,
) -> None:
    """Train a classifier on labelled images."""
    from ..runtime.hardware import Hardware
    from ..training.classifier.training import train_classifier

    run = train_classifier(data, out, holdout=holdout, method=method, translator=translator, seed=seed, **options)
    if Hardware().is_main:
        print_scores("split", run.scores)
        about = run.description
        print(f"Saved the classifier of step {about.selected_step}, for {listing(about.classes)}, in {out}")


@with_options(**COLUMN_OPTIONS)
def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")],
    data: Data,
    out: Annotated[Path, Option(help="The CSV to write.")] = Path("predictions.csv"),
    views: Annotated[int, Option(help="Also average over this many restained copies.")] = 0,
    **options: Any,
) -> None:
    """Write each image's class scores."""
    from ..pipelines import predict as prediction

    predictions = prediction.predict(run, data, out, views=views, **options)
    if scores := prediction.scores_by_group(predictions):
        print_scores("rows", scores)
    print(f"Wrote {len(predictions)} rows to {out}")


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A run folder, a translator, or `default`.")],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
) -> None:
    """Export a classifier or a translator as ONNX."""
    from ..pipelines.export import export_onnx

    export_onnx(model, out)
    print(f"Wrote {out}")
