"""`audit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..data.columns import Columns
from ..study.settings import AuditSettings
from .options import Data, OutFolder, Translator, with_settings


@with_settings(AuditSettings, columns=Columns)
def audit(
    model: Annotated[Path, Argument(metavar="MODEL", help="A run folder or an ONNX file.")],
    data: Data,
    out: OutFolder,
    translator: Translator = None,
    classes: Annotated[str | None, Option(help="The model's outputs in order, separated by commas.")] = None,
    **options: Any,
) -> None:
    """Measure how far stain alone changes a model's answers."""
    from ..study import auditing

    result = auditing.audit(
        model, data, out, translator=translator, classes=classes.split(",") if classes else None, **options
    )
    print(
        f"Restaining changed {result.flip_rate:.1%} of the answers; the worst style, {result.styles[0].flip_rate:.1%}."
    )
    if result.accuracy is not None:
        print(f"Accuracy went from {result.accuracy:.1%} to {result.restained_accuracy:.1%}.")
    print(f"The report is {out / 'report.html'}")
