"""`predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..data.columns import Columns
from .options import Data, with_settings
from .output import print_scores


@with_settings(columns=Columns)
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
