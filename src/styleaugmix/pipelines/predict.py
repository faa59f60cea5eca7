"""From a classifier and images to class scores."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa

from ..augment.restain import Restain
from ..core.errors import InputError
from ..core.files import Location
from ..core.settings import lists_settings, make_settings
from ..data.columns import Columns, Known
from ..data.seen import Seen
from ..data.sources.reading import Data, input_paths, read_table
from ..data.spacing import at_spacing
from ..data.table import Table
from ..features.reading import are_features
from ..models.classifier import TRANSLATOR_FOLDER, BagClassifier, Classifier
from ..models.scoring import probabilities_of
from ..runtime.csv_files import write_csv
from ..runtime.hardware import best_device, place
from ..runtime.outputs import Output
from ..runtime.progress import console
from ..slides.telling import are_slides
from .predict_bags import BagPrediction
from .predict_settings import PredictOptions, PredictSettings
from .predict_slides import predict_slides
from .predictions import prediction_table, unscored


@lists_settings(PredictSettings)
def predict(
    run: Location | Classifier,
    data: Data,
    out: Location | None = None,
    *,
    labels: Location | None = None,
    columns: Columns | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **options: Unpack[PredictOptions],
) -> pa.Table:
    """Score patches or whole slides with a classifier, by the columns and at the spacing of its training.

    Args:
        run: A folder that `train_classifier` wrote, or a classifier.
        data: Whatever `read_table` takes, or whole slides: files, folders of them or URLs. A slide-level
            model also takes .h5 features, and embeds anything else as its own features were.
        out: A CSV file to write the result to. For slides, a folder for tables, heat maps and GeoJSON.
        labels: For a slide-level model, a table of the slides with their labels, hospitals and patients.
        columns: The columns whose roles are clear neither from their names nor from the run.
        overwrite: Replace a file that this function did not write, or that has changed since.
        device: Where a run's network runs. Default: a CUDA GPU if there is one. A classifier stays where it is.
        **options: The settings.

    Returns:
        A row for every image, in order, with what the data says of it, its `prediction`, and a `score_<class>` for
        each class. `trained_on` is `image`, `slide` or `patient` where the run learned from that, and else empty.
        For whole slides, a row for each.

    Example:
        `sam.predict("run", "patches.csv", by="slide").to_pylist()`
    """
    settings = make_settings(PredictSettings, options)
    folder = None if isinstance(run, Classifier) else Path(run)
    classifier = Classifier.load(run)
    if folder:
        place(classifier, best_device(device))
    if isinstance(classifier, BagClassifier):
        seen = Seen.load(folder) if folder else None
        return BagPrediction(classifier, seen, labels, columns, settings, overwrite).of(data, out)
    if labels is not None or are_features(data):
        raise InputError("Features and --labels are for a slide-level model, and this one was trained on images.")
    restain = _restain_of(folder).to(classifier.mean.device) if settings.views else None
    if not isinstance(data, Table) and are_slides(data, max(classifier.description.settings.size), out):
        if settings.by == "patient":
            raise InputError("Whole slides name no patients. Leave --by out, and group the rows of slides.csv.")
        return predict_slides(
            classifier,
            data,
            out,
            settings,
            mpp=settings.mpp,
            restain=restain,
            views=settings.views,
            overwrite=overwrite,
        )
    output = None if out is None else Output(_checked_ending(Path(out)), "predict", input_paths(data), overwrite)
    result = _predict_patches(classifier, folder, _read(classifier, data, columns, settings), restain, settings)
    if output:
        rows = (row for batch in result.to_batches(65536) for row in zip(*batch.to_pydict().values(), strict=True))
        with output.writing() as partial:
            write_csv(partial, result.column_names, rows)
    return result


def _checked_ending(out: Path) -> Path:
    if out.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"Predictions are written as CSV, so --out must end in .csv, not {out.name}.")
    return out


def _read(classifier: Classifier, data: Data, columns: Columns | None, settings: PredictSettings) -> Table:
    description = classifier.description
    table = read_table(data, columns, known=Known(description.columns, description.classes))
    if settings.coords:
        raise InputError("--coords chooses tiles of whole slides, and the data is patches. Leave it out.")
    if settings.by:
        table.complete(settings.by, f"--by {settings.by}")
    if settings.override_mpp:
        table = replace(table, numbers={**table.numbers, "mpp": np.full(len(table), settings.override_mpp)})
    table, notes = at_spacing(table, description.settings.size, settings.mpp or description.mpp, settings.source_mpp)
    for note in dict.fromkeys([*table.reading.doubts.values(), *notes]):
        console.print(note)
    return table


def _restain_of(folder: Path | None) -> Restain:
    """With the run's own translator, where it has one."""
    return Restain(folder / TRANSLATOR_FOLDER if folder and (folder / TRANSLATOR_FOLDER).is_dir() else None)


def _predict_patches(
    classifier: Classifier, folder: Path | None, table: Table, restain: Restain | None, settings: PredictSettings
) -> pa.Table:
    seen = Seen.load(folder) if folder else None
    if folder and not seen and "label" in table.columns:
        console.print("The run does not record what it was trained on, so such rows cannot be marked.")
    probabilities = probabilities_of(classifier, table, restain, settings.views, show=True)
    marks = seen.marks(table) if seen else None
    result = prediction_table(table, classifier.description.classes, probabilities, marks, settings.by)
    for note in unscored(result):
        console.print(note)
    return result
