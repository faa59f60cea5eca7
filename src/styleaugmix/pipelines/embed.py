"""From slides or patches to a file of features for each slide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from ..augment.guest import TranslatorSource
from ..core.errors import Error, InputError
from ..core.files import Location, write_bytes
from ..core.seeds import derive_seed
from ..core.settings import lists_settings, make_settings
from ..data.batches import usual_size
from ..data.columns import Columns
from ..data.sources.reading import Data, input_paths, read_table
from ..data.table import Table
from ..features.files import FeatureFile
from ..models.encoders.encoder import Encoder
from ..runtime.executor import run_tasks
from ..runtime.folder import claim
from ..runtime.progress import console, progress
from ..slides.inputs import Slides, find_slides
from ..slides.ledger import SlideLedger
from ..slides.manifests import API_URL
from ..slides.telling import are_slides
from .embed_settings import TILE_MPP, EmbedOptions, EmbedSettings
from .embed_tiles import UNGROUPED, Patches, patches_by_slide
from .embedder import Embedder, feature_file


@dataclass(frozen=True)
class FeatureSet:
    """What `embed` made.

    Attributes:
        folder: Where each slide's `NAME.h5` is.
        slides: The number of tiles of each slide in the folder.
        failures: The cause, for each slide of this run that gave no features.
    """

    folder: Path
    slides: dict[str, int]
    failures: dict[str, str]


@lists_settings(EmbedSettings)
def embed(
    encoder: Location | Encoder,
    data: Data,
    out: Location,
    *,
    like: Location | None = None,
    translator: TranslatorSource = None,
    columns: Columns | None = None,
    device: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    data_url: str = API_URL,
    **options: Unpack[EmbedOptions],
) -> FeatureSet:
    """Write the features of each slide's tiles. One that fails stops no other, and a rerun does only what is missing.

    Args:
        encoder: An `Encoder`, or what `Encoder.load` takes.
        data: Whole slides, as `tile_slides` takes them, or patches in any form that `read_table` takes.
        out: The folder to write, with a `NAME.h5` for each slide.
        like: A reference image or slide. Every slide is normalised to its stain first.
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        columns: For patches, the names of columns and folder levels that have no usual name.
        device: Where the networks run. Default: a CUDA GPU, or the CPU. An `Encoder` stays where it is.
        workers: Local processes, each of which holds the encoder.
        scheduler: The address of a Dask scheduler to run on.
        data_url: Where a manifest's slides are: an API, or a template with `{id}` and `{filename}`.
        **options: The fields of `EmbedSettings`.

    Returns:
        The number of tiles of each slide, and the cause for each slide that gave none.

    Example:
        features = embed("dinov2-small", "slides", "features", copies=2)
        print(features.failures)
    """
    embedder = Embedder.load(encoder, translator, like, make_settings(EmbedSettings, options), device)
    return Embedding(embedder, Path(out), workers, scheduler).of(data, columns, data_url)


@dataclass(frozen=True)
class Embedding:
    """A job of `embed`."""

    embedder: Embedder
    out: Path
    workers: int = 1
    scheduler: str | None = None

    def of(self, data: Data, columns: Columns | None = None, data_url: str = API_URL) -> FeatureSet:
        if are_slides(data, self.embedder.size, self.out):
            return self._of_slides(cast(Slides, data), data_url)
        return self._of_patches(read_table(data, columns, innermost="slide"), input_paths(data))

    def _of_slides(self, slides: Slides, data_url: str) -> FeatureSet:
        settings, sources = self.embedder.settings, find_slides(slides, data_url)
        mpp = settings.mpp or (None if settings.coords else TILE_MPP)
        with claim(self.out, "embed", self._job(size=self.embedder.size, mpp=mpp, coords=bool(settings.coords))):
            ledger = SlideLedger(self.out, lambda name: [feature_file(self.out, name)], settings)
            work = self._work(lambda text: ledger.note(text))
            outcomes = ledger.run("Embedding slides", work, sources, self.workers, self.scheduler)
            for source, (stated_mpp, content) in outcomes:
                self._keep(source.name, content)
                ledger.add(source, stated_mpp)
            return self._result(ledger.done(), ledger.failures)

    def _of_patches(self, table: Table, inputs: Sequence[Path]) -> FeatureSet:
        settings = self.embedder.settings
        if settings.coords or settings.mpp:
            raise InputError(
                "--mpp and --coords say how to cut whole slides, and the data is patches. Leave them out, and state "
                "the patches' spacing with --source-mpp."
            )
        table.check_settled("slide", "domain")
        if "slide" in table.columns:
            table.complete("slide", "embedding")
        else:
            console.print(f"The data names no slides, so all its patches go into {UNGROUPED}.h5. See --slide-column.")
        if settings.override_mpp:
            table = replace(table, numbers={**table.numbers, "mpp": np.full(len(table), settings.override_mpp)})
        table = table.surveyed()
        size = (settings.size, settings.size) if settings.size else usual_size(table)
        groups, failures = patches_by_slide(table, size), {}
        job = self._job(size=size, source_mpp=settings.source_mpp, data=_fingerprint(groups))
        with claim(self.out, "embed", job, inputs=inputs):
            missing = [group for group in groups if not feature_file(self.out, group.name).exists()]
            with progress("Embedding slides", len(groups), done := len(groups) - len(missing)) as update:
                for group, outcome in run_tasks(self._work(), missing, self.workers, self.scheduler):
                    if isinstance(outcome, Error):
                        failures[group.name] = str(outcome)
                    else:
                        self._keep(group.name, outcome[1])
                    update(done := done + 1)
            return self._result([group.name for group in groups if group.name not in failures], failures)

    def _job(self, **tiling: Any) -> dict[str, Any]:
        """The slides' own spacings are left out, since they may be added or corrected later."""
        about, settings = self.embedder.description, self.embedder.settings
        networks = {"input_size": about.input_size, "pooling": about.pooling, "encoder": about.fingerprint}
        staining = {"copies": settings.copies, "like": about.normalised, "translator": about.translator}
        return networks | staining | {"seed": settings.seed} | tiling

    def _work(self, note: Callable[[str], None] | None = None) -> Callable[..., tuple[float | None, bytes]]:
        """Only work in this process can `note` how far it is."""
        if self.scheduler or self.workers != 1:
            return partial(self.embedder.for_workers().embed, None if self.scheduler else self.out.absolute())
        return partial(self.embedder.embed, self.out, note=note)

    def _keep(self, name: str, content: bytes) -> None:
        if content:
            write_bytes(feature_file(self.out, name), content)

    def _result(self, names: Sequence[str], failures: dict[str, str]) -> FeatureSet:
        files = {name: FeatureFile.open(feature_file(self.out, name)) for name in names if name not in failures}
        counts = {name: file.tiles for name, file in files.items() if file}
        return FeatureSet(self.out, counts, dict(sorted(failures.items())))


def _fingerprint(groups: Sequence[Patches]) -> str:
    """It leaves out labels and splits, since correcting one changes no feature."""
    return f"{derive_seed(*((group.name, replace(group.table, columns={}).fingerprint()) for group in groups)):016x}"
