"""`audit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..data.columns import Columns
from ..study.settings import AuditSettings
from .encoders import print_measures
from .options import Data, Device, OutFolder, Translator, with_settings

if TYPE_CHECKING:
    from ..study.audits.results import Audit

_IMAGES_HELP = f"The most images to draw from the data. Default: {AuditSettings.images}. A folder means --image-folder."


@with_settings(AuditSettings, columns=Columns, without=["columns_images"])
def audit(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A run folder, an ONNX file, or an encoder's short name, id or folder.")
    ],
    data: Data,
    out: OutFolder,
    translator: Translator = None,
    classes: Annotated[str | None, Option(help="The model's outputs in order, separated by commas.")] = None,
    images: Annotated[str | None, Option(metavar="N", help=_IMAGES_HELP)] = None,
    image_folder: Annotated[Path | None, Option(help="The folder that holds the images of a table.")] = None,
    device: Device = None,
    **options: Any,
) -> None:
    """Measure how far stain alone changes a model's answers, masks or features."""
    from ..study import auditing
    from ..study.audits.results import EncoderAudit, SegmentationAudit

    if images and images.lstrip("-").isdecimal():
        options["images"], images = int(images), None
    if folder := image_folder or images:
        options["columns"] = replace(options["columns"], images=str(folder))
    names = classes.split(",") if classes else None
    result = auditing.audit(model, data, out, translator=translator, classes=names, device=device, **options)

    print(result.verdict)
    if isinstance(result, EncoderAudit):
        print_measures({"value": result})
    elif isinstance(result, SegmentationAudit):
        print(f"Restaining changed {result.flip_rate:.1%} of the pixels, and the masks overlap by {result.dice:.1%}.")
    else:
        _print_answers(result)
    print(f"The report is {out / 'report.html'}")


def _print_answers(result: "Audit") -> None:
    worst = result.styles[0]
    print(f"Restaining changed {result.flip_rate:.1%} of the answers.")
    print(f"The worst style ({worst.look}) changed {worst.flip_rate:.1%}.")
    if hit := result.most_affected_class:
        print(
            f"Balanced accuracy went from {result.balanced_accuracy:.1%} to {result.restained_balanced_accuracy:.1%}."
        )
        print(f"Class {hit.name} fared worst: its recall went from {hit.recall:.1%} to {hit.restained_recall:.1%}.")
