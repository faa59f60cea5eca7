"""`predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..data.columns import Columns
from ..pipelines.predict_settings import PredictSettings
from .options import Data, Device, Overwrite, with_settings
from .output import print_scores


@with_settings(PredictSettings, columns=Columns)
def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `train` wrote.")],
    data: Data,
    out: Annotated[Path, Option(help="The CSV to write.")] = Path("predictions.csv"),
    overwrite: Overwrite = False,
    device: Device = None,
    **options: Any,
) -> None:
    """Write each image's class scores."""
    from ..pipelines import predict as prediction
    from ..pipelines.predictions import scores_by_group

    predictions = prediction.predict(run, data, out, overwrite=overwrite, device=device, **options)
    if scores := scores_by_group(predictions):
        print_scores("rows", scores)
    print(f"Wrote {len(predictions)} rows to {out}")
