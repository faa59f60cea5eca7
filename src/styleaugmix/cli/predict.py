"""`predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ..data.columns import Columns
from ..pipelines.predict_settings import PredictSettings
from .classifiers import Labels
from .options import Device, Overwrite, with_settings
from .output import print_scores


@with_settings(PredictSettings, columns=Columns)
def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")],
    # As text, since a path would spoil a URL.
    data: Annotated[list[str], Argument(metavar="DATA...", help="Patches or features, as `train` takes, or slides.")],
    out: Annotated[Path, Option(help="The CSV to write, or for whole slides the folder.")] = Path("predictions.csv"),
    labels: Labels = None,
    overwrite: Overwrite = False,
    device: Device = None,
    **options: Any,
) -> None:
    """Write the class scores of patches, or of whole slides with heat maps."""
    from ..pipelines import predict as prediction
    from ..pipelines.predict_slides import PREDICTIONS_FILE, PREDICTIONS_FORMAT, SLIDES_TABLE
    from ..pipelines.predictions import scores_by_group

    predictions = prediction.predict(run, data, out, labels=labels, overwrite=overwrite, device=device, **options)
    if scores := scores_by_group(predictions):
        print_scores("rows", scores)
    if (out / PREDICTIONS_FILE).is_file():
        print(f"Scored {len(predictions)} slides. See {out / SLIDES_TABLE} and {out / 'heat-maps'}")
        raise Exit(bool(PREDICTIONS_FORMAT.read(out / PREDICTIONS_FILE).failures))
    print(f"Wrote {len(predictions)} rows to {out}")
