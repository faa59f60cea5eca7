"""`predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ..data.columns import Columns
from ..pipelines.predict_settings import PredictSettings
from .options import Device, Overwrite, with_settings
from .output import print_scores


@with_settings(PredictSettings, columns=Columns)
def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")],
    # As text, since a path would spoil a URL.
    data: Annotated[list[str], Argument(metavar="DATA...", help="Patches, in any form that `train` takes, or slides.")],
    out: Annotated[Path, Option(help="The CSV to write, or for whole slides the folder.")] = Path("predictions.csv"),
    overwrite: Overwrite = False,
    device: Device = None,
    **options: Any,
) -> None:
    """Write the class scores of patches, or of whole slides with heat maps."""
    from ..pipelines import predict as prediction
    from ..pipelines.predict_slides import PREDICTIONS_FILE, PREDICTIONS_FORMAT, SLIDES_TABLE
    from ..pipelines.predictions import scores_by_group

    predictions = prediction.predict(run, data, out, overwrite=overwrite, device=device, **options)
    if (out / PREDICTIONS_FILE).is_file():
        print(f"Scored {len(predictions)} slides. See {out / SLIDES_TABLE} and {out / 'heat-maps'}")
        raise Exit(bool(PREDICTIONS_FORMAT.read(out / PREDICTIONS_FILE).failures))
    if scores := scores_by_group(predictions):
        print_scores("rows", scores)
    print(f"Wrote {len(predictions)} rows to {out}")
