"""From a classifier and whole slides to scores for each tile and slide, heat maps and GeoJSON."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from ..augment.restain import Restain
from ..core.errors import InputError
from ..core.files import Location, atomic
from ..core.records import Format
from ..core.tensors import digest
from ..data.parquet_store import opened
from ..models.classifier import Classifier
from ..models.scoring import batch_probabilities
from ..runtime.csv_files import write_csv
from ..runtime.folder import claim
from ..runtime.outputs import Output
from ..runtime.progress import console
from ..slides.grid import open_grid
from ..slides.inputs import Slides, find_slides
from ..slides.ledger import SlideLedger
from ..slides.maps import TileLayout, write_class_map, write_geojson
from ..slides.settings import GridSettings
from ..slides.slide import SlideSource

PREDICTIONS_FILE, TILES_TABLE, SLIDES_TABLE = "predictions.json", "tiles.csv", "slides.csv"
_PLACE = ("x", "y", "width", "height")
_BATCH_PIXELS, _MOST_IN_A_BATCH = 300_000, 512


@dataclass(frozen=True)
class SlidePredictions:
    """What a folder of predictions on slides holds."""

    classes: tuple[str, ...]
    mpp: float | None
    slides: tuple[str, ...]
    failures: dict[str, str]
    """The cause, for each slide of the last run that could not be scored."""


PREDICTIONS_FORMAT = Format("predictions", SlidePredictions)


def predict_slides(
    classifier: Classifier,
    slides: Slides,
    out: Location | None,
    settings: GridSettings,
    *,
    mpp: float | None = None,
    restain: Restain | None = None,
    views: int = 0,
    overwrite: bool = False,
) -> pa.Table:
    """Score all the tissue of each slide. One that fails stops no other, and a rerun does only what is missing.

    Args:
        classifier: On the device that it is to run on.
        slides: Files, folders, URLs or a GDC manifest.
        out: The folder to write. Its `predictions.json` lists the slides that failed.
        settings: The slides' spacings and coordinate files.
        mpp: The spacing of the classifier's input. Default: the one that it was trained at.
        restain: Makes the restained copies.
        views: How many of those to average over.
        overwrite: Replace the two tables even if they have been edited.

    Returns:
        The rows of `slides.csv`.
    """
    description = classifier.description
    if out is None or Path(out).suffix.lower() == ".csv":
        raise InputError("Whole slides give tables, heat maps and GeoJSON. Give a folder as --out.")
    if not (mpp := mpp or description.mpp):
        raise InputError(
            "The run does not record the spacing of its patches, so slides cannot be cut to match. "
            "Pass --mpp with the microns per pixel of the patches, as the network saw them."
        )
    scorer = _Scorer(classifier, restain, views, mpp, settings, folder := Path(out))
    tiles, summaries = (Output(folder / name, "predict", overwrite=overwrite) for name in (TILES_TABLE, SLIDES_TABLE))
    sources = find_slides(slides)
    job = {"classifier": digest(classifier.state_dict()), "classes": description.classes, "mpp": mpp, "views": views}
    with claim(folder, "predict", job | {"size": scorer.size, "coords": bool(settings.coords)}):
        ledger = SlideLedger(folder, scorer.files, settings)
        for source, stated_mpp in ledger.run("Predicting on slides", partial(scorer.score, ledger), sources):
            ledger.add(source, stated_mpp)
        # Where a slide has changed, the scores under its name are not its own.
        names = [name for name in ledger.done() if name not in ledger.failures]
        result = _write_tables(tiles, summaries, {name: scorer.files(name)[0] for name in names}, description.classes)
        failures = dict(sorted(ledger.failures.items()))
        PREDICTIONS_FORMAT.write(
            folder / PREDICTIONS_FILE, SlidePredictions(description.classes, mpp, tuple(names), failures)
        )
    for name, cause in failures.items():
        console.print(f"Left out {name}: {cause}")
    return result


@dataclass(frozen=True)
class _Scorer:
    classifier: Classifier
    restain: Restain | None
    views: int
    mpp: float
    settings: GridSettings
    folder: Path

    @property
    def size(self) -> tuple[int, int]:
        """A network that sees only a central crop gets tiles of just that size, or it would miss most tissue."""
        return self.classifier.description.settings.seen_size

    @property
    def batch_length(self) -> int:
        """On a CPU, a small network's batch should stay in the cache, and a transformer's fill its matrix products."""
        scale = 32 if self.classifier.mean.device.type != "cpu" else 2 if self.classifier.encoder else 1
        return min(_MOST_IN_A_BATCH, max(1, scale * _BATCH_PIXELS // math.prod(self.size)))

    def files(self, name: str) -> tuple[Path, Path, Path]:
        folder = self.folder
        return folder / f"scores/{name}.parquet", folder / f"heat-maps/{name}.png", folder / f"geojson/{name}.geojson"

    def score(self, ledger: SlideLedger, source: SlideSource) -> float | None:
        """Write one slide's files, and return the spacing that it states."""
        generator, batches, count = torch.Generator().manual_seed(0), [], self.batch_length
        with open_grid(source, self.size, self.mpp, self.settings) as grid:
            for corners, pixels in grid.batches(count):
                images = torch.from_numpy(pixels).permute(0, 3, 1, 2)
                scored = batch_probabilities(self.classifier, images, self.restain, self.views, generator)
                batches.append((corners, scored))
                ledger.note(f"{source.name}: {min(100, 100 * count * len(batches) // len(grid.candidates))}%")
            corners, probabilities = map(np.concatenate, zip(*batches, strict=True))
            layout, thumbnail = TileLayout(corners, grid.span, grid.slide.bounds), grid.thumbnail()

        classes = self.classifier.description.classes
        scores_file, map_file, geojson_file = self.files(source.name)
        scores = dict(zip(_named("score", classes), probabilities.T.astype(float).round(6), strict=True))
        chosen = probabilities.argmax(1)
        write_class_map(map_file, thumbnail, layout, probabilities, classes)
        write_geojson(geojson_file, layout, scores, classes, chosen)
        places = np.column_stack([corners, np.broadcast_to(layout.span, corners.shape)])
        columns = dict(zip(_PLACE, places.T, strict=True)) | {"prediction": pa.array(classes).take(chosen)} | scores
        with atomic(scores_file) as scratch:
            pq.write_table(pa.table(columns), scratch)
        return grid.slide.mpp


def _write_tables(tiles: Output, slides: Output, files: dict[str, Path], classes: tuple[str, ...]) -> pa.Table:
    """Join the slides' scores into the two tables, holding one slide's at a time."""
    summaries = []

    def tile_rows() -> Iterator[tuple[object, ...]]:
        for name, path in files.items():
            with opened(path) as file:
                table = file.read(use_threads=False)
            summaries.append((name, *_summary(table, classes)))
            yield from ((name, *row) for row in zip(*table.to_pydict().values(), strict=True))

    with tiles.writing() as scratch:
        write_csv(scratch, ["slide", *_PLACE, "prediction", *_named("score", classes)], tile_rows())
    header = ["slide", "tiles", "prediction", *(n for kind in ("score", "max", "share") for n in _named(kind, classes))]
    with slides.writing() as scratch:
        write_csv(scratch, header, summaries)
    return pa.table({name: [row[n] for row in summaries] for n, name in enumerate(header)})


def _summary(tiles: pa.Table, classes: tuple[str, ...]) -> list[object]:
    """The number of tiles, the slide's class, and each class's mean score, highest score and share of tiles."""
    scores = np.stack([tiles[name].to_numpy() for name in _named("score", classes)], 1)
    mean, share = scores.mean(0), np.bincount(scores.argmax(1), minlength=len(classes)) / len(scores)
    return [len(scores), classes[mean.argmax()], *np.concatenate([mean, scores.max(0), share]).round(6).tolist()]


def _named(kind: str, classes: tuple[str, ...]) -> list[str]:
    return [f"{kind}_{name}" for name in classes]
