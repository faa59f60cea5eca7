"""From a slide-level model and features to scores for each slide, and maps of its attention."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from ..core.errors import InputError
from ..core.files import Location
from ..core.settings import make_settings
from ..core.tensors import digest
from ..data.columns import Columns, Known
from ..data.identities import distinct_ids
from ..data.seen import Seen
from ..data.sources.reading import Data, input_paths
from ..features.attention import TILE_COLUMNS, write_attention
from ..features.bags import Bags
from ..features.description import FeatureDescription
from ..features.reading import are_features, distinct_names, read_bags
from ..models.classifier import BagClassifier
from ..models.scoring import bag_probabilities, bag_scores
from ..runtime.csv_files import write_csv
from ..runtime.folder import claim
from ..runtime.outputs import Output
from ..runtime.progress import console, progress
from ..slides.telling import are_slides
from .embed import Embedding
from .embed_settings import EmbedSettings
from .embedder import Embedder, feature_file
from .predict_settings import PredictSettings
from .predict_slides import PREDICTIONS_FILE, PREDICTIONS_FORMAT, SLIDES_TABLE, TILES_TABLE, SlidePredictions
from .predictions import prediction_table, unscored

FEATURES_FOLDER = "features"


@dataclass(frozen=True)
class BagPrediction:
    """A job of `predict`, for a run that was trained on features."""

    classifier: BagClassifier
    seen: Seen | None
    labels: Location | None
    columns: Columns | None
    settings: PredictSettings
    overwrite: bool

    def of(self, data: Data, out: Location | None) -> pa.Table:
        """A row for each slide. Slides or patches are first embedded as the run's features were.

        `out` is a CSV file for those rows alone, or a folder for the attention too.
        """
        if self.settings.views:
            raise InputError("--views is for a model of patches, and this one is of slides. Leave it out.")
        # A folder of slides may hold another tool's features somewhere below it.
        is_embedded = are_features(data, expected=not are_slides(data, self._wanted.size or 0))
        embedder = None if is_embedded else self._embedder()
        inputs = [*filter(Path.exists, input_paths(data)), *map(Path, filter(None, [self.labels]))]  # no URLs
        if out is not None and Path(out).suffix.lower() != ".csv":
            return self._into_folder(data, Path(out), embedder, inputs)
        output = None if out is None else Output(out, "predict", inputs, self.overwrite)
        with TemporaryDirectory() as scratch:
            bags, failures = self._bags(data, embedder, Path(scratch))
            if failures:  # a lone table has nowhere to list them
                raise InputError(f"{len(failures):,} slides could not be embedded. Give a folder as --out to go on.")
            return self._slide_rows(bags, bag_probabilities(self.classifier, bags), output)

    def _into_folder(self, data: Data, out: Path, embedder: Embedder | None, inputs: list[Path]) -> pa.Table:
        tiles, slides = (Output(out / name, "predict", inputs, self.overwrite) for name in (TILES_TABLE, SLIDES_TABLE))
        classes, scores = self.classifier.description.classes, []
        job = {"classifier": digest(self.classifier.network.state_dict()), "classes": classes}
        with claim(out, "predict", job, inputs=inputs):
            bags, failures = self._bags(data, embedder, out / FEATURES_FOLDER)
            ids = distinct_ids(bags, "slide").texts()

            def tile_rows() -> Iterator[tuple[object, ...]]:
                with progress("Predicting", len(bags)) as update:
                    for slide, name, file in zip(ids, distinct_names(bags.files), bags.files, strict=True):
                        probabilities, attention = bag_scores(self.classifier, file)
                        scores.append(probabilities)
                        rows = write_attention(out, name, file, attention, self.settings.of(None))
                        yield from ((slide, *row) for row in rows)
                        update(len(scores))

            with tiles.writing() as scratch:
                write_csv(scratch, ["slide", *TILE_COLUMNS], tile_rows())
            result = self._slide_rows(bags, np.stack(scores), slides)
            PREDICTIONS_FORMAT.write(
                out / PREDICTIONS_FILE, SlidePredictions(classes, bags.description.mpp, tuple(ids), failures)
            )
        if not self.settings.of(None) and any(file.in_microns for file in bags.files):
            console.print(
                "STAMP's positions are in microns, and so are those of tiles.csv. --source-mpp gives GeoJSON."
            )
        return result

    def _bags(self, data: Data, embedder: Embedder | None, folder: Path) -> tuple[Bags, dict[str, str]]:
        """The features, and the cause for each slide that has none."""
        description, failures = self.classifier.description, {}
        if embedder:
            made = Embedding(self._at_spacing(embedder, data, folder), folder).of(data, self.columns)
            data, failures = [feature_file(folder, name) for name in made.slides], made.failures
            for name, cause in failures.items():
                console.print(f"Left out {name}: {cause}")
            if not data:
                raise InputError("No slide could be embedded, for the causes above.")
        bags = read_bags(data, self.labels, self.columns, Known(description.columns, description.classes))
        if self.settings.by:
            bags.complete(self.settings.by, f"--by {self.settings.by}")
        for note in [*bags.notes, *bags.reading.doubts.values(), *self._check_features(bags)]:
            console.print(note)
        return bags.surveyed(), failures

    def _check_features(self, bags: Bags) -> list[str]:
        wanted, given = self._wanted, bags.description
        if given.width == wanted.width and not ((given.encoder and wanted.encoder) or given.normalised):
            return [f"The model takes {wanted}. Only the number of features could be checked against that."]
        if difference := given.differs_in(wanted):
            raise InputError(
                f"These features differ from the model's in {difference}. It takes {wanted}, and {bags.where(0)} has "
                f"{given}. {_how_to_embed(wanted)}"
            )
        return []

    def _embedder(self) -> Embedder:
        wanted, asked = self._wanted, self.settings
        cause = "The run does not record how to make its features"
        if wanted.encoder_source:
            settings = make_settings(
                EmbedSettings,
                {name: getattr(wanted, name) for name in ("size", "input_size", "pooling")}
                | {name: getattr(asked, name) for name in ("source_mpp", "override_mpp", "coords")},
            )
            try:
                device = str(self.classifier.network.centre.device)
                embedder = Embedder.load(wanted.encoder_source, wanted.translator_source, wanted.like, settings, device)
            except (InputError, OSError) as error:
                cause = f"Its features cannot be made here ({error})"
            else:
                if not (difference := embedder.description.differs_in(wanted)):
                    return embedder
                cause = f"Its features cannot be made here, since there is a change in {difference}"
        raise InputError(
            f"This slide-level model takes features, and the data is none. {cause}. {_how_to_embed(wanted)}"
        )

    def _at_spacing(self, embedder: Embedder, data: Data, folder: Path) -> Embedder:
        """Whole slides are cut at the spacing of the run's features. Patches have their own, which is checked later."""
        if not are_slides(data, embedder.size, folder):
            return embedder
        if not (mpp := self.settings.mpp or self._wanted.mpp):
            raise InputError(
                "The run does not record the spacing of its tiles, so slides cannot be cut to match. "
                "Pass --mpp with their microns per pixel."
            )
        return replace(embedder, settings=replace(embedder.settings, mpp=mpp))

    @property
    def _wanted(self) -> FeatureDescription:
        assert self.classifier.description.features
        return self.classifier.description.features

    def _slide_rows(self, bags: Bags, probabilities: np.ndarray, output: Output | None) -> pa.Table:
        marks = np.char.replace(self.seen.marks(bags), "image", "slide") if self.seen else None
        by = "patient" if self.settings.by == "patient" else None
        result = prediction_table(bags, self.classifier.description.classes, probabilities, marks, by)
        if by:
            result = result.rename_columns({"images": "slides"})
        else:
            result = result.drop_columns("image").append_column("tiles", [[file.tiles for file in bags.files]])
        for note in unscored(result):
            console.print(note)
        if output:
            with output.writing() as scratch:
                write_csv(scratch, result.column_names, zip(*result.to_pydict().values(), strict=True))
        return result


def _how_to_embed(wanted: FeatureDescription) -> str:
    if not wanted.fingerprint:
        return f"Make {wanted} with the tool and the settings that made its training features, and give those."
    flags = {name: getattr(wanted, name) for name in ("size", "mpp", "input_size", "pooling", "like")}
    flags["translator"] = wanted.translator_source if wanted.like else None
    words = [word for name, value in flags.items() if value for word in (f"--{name.replace('_', '-')}", str(value))]
    command = shlex.join(["styleaugmix", "embed", wanted.encoder_source or "ENCODER", "SLIDES", *words])
    return f"With the encoder that it was trained on, run `{command} --out FEATURES`, and give FEATURES."
