"""A seeded sample of TCGA's diagnostic slides, tiled by byte range."""

from pathlib import Path

from ..data.sources.tile_set import TILES_FILE, TILES_FORMAT, TileSet
from ..datasets.settings import TcgaSample
from ..datasets.tcga import draw_candidates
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
    """Tile a seeded sample of TCGA's diagnostic slides. One that fails is replaced, and the same call resumes.

    Args:
        out: The folder to write.
        sample: Which slides to take.
        settings: How to tile them.
        api_url: The GDC API, which lists the slides.
        data_url: Where the slides are, if not there: an API, or a template with `{id}` and `{filename}`.
        workers: Local processes. Default: one for each core.
        scheduler: The address of a Dask scheduler to run on.

    Returns:
        The tile set. It holds fewer slides than were asked for only if the replacements ran out.
    """
    tiling = Tiling(settings, settings.mpp)
    with claim(out, "fetch tcga", vars(sample) | fixed_settings(tiling)):
        if not (out / _CANDIDATES_FILE).exists():
            write_manifest(out / _CANDIDATES_FILE, draw_candidates(sample, settings.seed, api_url))
        candidates = {slide_name(file.filename): file for file in read_manifest(out / _CANDIDATES_FILE)}
        failures = _settled_failures(out, sample)
        while True:
            chosen = [name for name in candidates if name not in failures][: sample.slides]
            sources = [candidates[name].source(data_url or api_url) for name in chosen]
            if not (failed := tile_missing(sources, out, tiling, workers, scheduler)):
                break
            failures |= failed
        write_manifest(out / MANIFEST_FILE, [candidates[name] for name in chosen])
        return finish(out, tiling, chosen, failures)


def _settled_failures(out: Path, sample: TcgaSample) -> dict[str, str]:
    """Once a sample is complete, the slides that were replaced stay out, so that a rerun keeps the sample."""
    finished = TILES_FORMAT.read(out / TILES_FILE) if (out / TILES_FILE).exists() else None
    return finished.failures if finished and len(finished.slides) == sample.slides else {}
