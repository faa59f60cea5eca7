"""A seeded sample of TCGA's diagnostic slides, tiled by byte range."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ..data.tile_set import TILES_FILE, TileSet, slide_file
from ..errors import InputError
from ..jobs.files import read_record
from ..jobs.folder import claim
from ..jobs.seeds import derive_seed
from .cutting import TilingSettings
from .gdc import GdcFile, list_diagnostic_slides, read_manifest, slide_name, write_manifest
from .tiling import finish, fixed_settings, tile_missing

_CANDIDATES_FILE, MANIFEST_FILE = "candidates.txt", "manifest.txt"
_OVERVIEW_SHARE, _BYTES_PER_PIXEL = 0.003, 1.0


@dataclass(frozen=True)
class TcgaSample:
    slides: Annotated[int, Meta(ge=1)] = 1000
    projects: Sequence[str] = ()
    excluded_projects: Sequence[str] = ()


def draw_candidates(sample: TcgaSample, seed: int, api_url: str) -> list[GdcFile]:
    """Every eligible slide in a seeded order: the first ones are the sample, and the rest its replacements."""
    files = list_diagnostic_slides(api_url, sample.projects, sample.excluded_projects)
    # Ordering by a hash of the id means that a later GDC release changes only the slides that it adds or removes.
    files = sorted(
        {slide_name(file.filename): file for file in files}.values(), key=lambda file: derive_seed(seed, file.id)
    )
    if len(files) < sample.slides:
        raise InputError(f"The GDC lists only {len(files)} such slides. Lower --slides, or allow more projects.")
    return files


def estimated_bytes(files: Sequence[GdcFile], settings: TilingSettings) -> float:
    """A rough figure: the index and the coarsest level, then the blocks under the tiles."""
    return sum(
        min(file.size, _OVERVIEW_SHARE * file.size + settings.tiles * settings.size**2 * _BYTES_PER_PIXEL)
        for file in files
    )


def fetch_tcga(
    out: Path,
    sample: TcgaSample,
    settings: TilingSettings,
    api_url: str,
    data_url: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> TileSet:
    """The result holds fewer slides than were asked for only if the replacements ran out."""
    with claim(out, "fetch tcga", vars(sample) | fixed_settings(settings)):
        if (out / TILES_FILE).exists():
            finished = read_record(out / TILES_FILE, "tiles", TileSet)
            if len(finished.slides) == sample.slides and all(
                slide_file(out, name).exists() for name in finished.slides
            ):
                return finished
        if not (out / _CANDIDATES_FILE).exists():
            write_manifest(out / _CANDIDATES_FILE, draw_candidates(sample, settings.seed, api_url))
        candidates = {slide_name(file.filename): file for file in read_manifest(out / _CANDIDATES_FILE)}
        failures: dict[str, str] = {}
        while True:
            chosen = [name for name in candidates if name not in failures][: sample.slides]
            sources = [candidates[name].source(data_url or api_url) for name in chosen]
            if not (failed := tile_missing(sources, out, settings, workers, scheduler)):
                break
            failures |= failed
        write_manifest(out / MANIFEST_FILE, [candidates[name] for name in chosen])
        return finish(out, settings, chosen, failures)
