"""A seeded sample of TCGA's diagnostic slides, tiled by byte range."""

from pathlib import Path

from ..data.sources.tile_set import TILES_FILE, TILES_FORMAT, TileSet, slide_file
from ..datasets.tcga import TcgaSample, draw_candidates
from ..runtime.folder import claim
from ..slides.cutting import Tiling
from ..slides.manifests import read_manifest, slide_name, write_manifest
from ..slides.settings import TilingSettings
from .tile import finish, fixed_settings, tile_missing

_CANDIDATES_FILE, MANIFEST_FILE = "candidates.txt", "manifest.txt"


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
    tiling = Tiling(settings, settings.mpp)
    with claim(out, "fetch tcga", vars(sample) | fixed_settings(tiling)):
        if (out / TILES_FILE).exists():
            finished = TILES_FORMAT.read(out / TILES_FILE)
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
            if not (failed := tile_missing(sources, out, tiling, workers, scheduler)):
                break
            failures |= failed
        write_manifest(out / MANIFEST_FILE, [candidates[name] for name in chosen])
        return finish(out, tiling, chosen, failures)
