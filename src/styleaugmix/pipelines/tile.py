"""From slides to a tile set."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..core.errors import Error, JobError
from ..core.settings import lists_settings, make_settings
from ..data.decoding import decode
from ..data.sheets import draw_sheet, save_sheet
from ..data.sources.tile_set import (
    TILES_FILE,
    TILES_FORMAT,
    TileSet,
    read_slide_images,
    slide_file,
    tile_count,
    write_slide,
)
from ..runtime.executor import run_tasks
from ..runtime.folder import claim
from ..runtime.progress import progress
from ..runtime.web import Unreachable
from ..slides.cutting import SlideSource, cut_tiles
from ..slides.inputs import find_slides
from ..slides.manifests import API_URL, barcode_parts
from ..slides.settings import TilingOptions, TilingSettings

CONTACT_SHEET = "contact-sheet.jpg"
_SHEET_SLIDES, _SHEET_TILES = 40, 10
_MOST_NETWORK_FAILURES_IN_A_ROW = 25


@lists_settings(TilingSettings)
def tile_slides(
    slides: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    data_url: str = API_URL,
    **options: Unpack[TilingOptions],
) -> TileSet:
    """Sample tissue tiles from slides. One that fails stops no other, and a rerun does only what is missing.

    Args:
        slides: Files, folders, URLs or a GDC manifest.
        out: The folder to write.
        workers: Local processes. Default: one for each core.
        scheduler: The address of a Dask scheduler to run on.
        data_url: Where a manifest's slides are: an API, or a template with `{id}` and `{filename}`.
        **options: The fields of `TilingSettings`.

    Returns:
        The number of tiles from each slide, and the cause for each slide that gave none.
    """
    out, settings = Path(out), make_settings(TilingSettings, options)
    sources = find_slides([slides] if isinstance(slides, str | os.PathLike) else slides, data_url)
    with claim(out, "tile", fixed_settings(settings)):
        failures = tile_missing(sources, out, settings, workers, scheduler)
        return finish(out, settings, (file.stem for file in (out / "tiles").glob("[!.]*.parquet")), failures)


def fixed_settings(settings: TilingSettings) -> dict[str, Any]:
    """`source_mpp` may be added later, as the remedy for slides that failed without it."""
    return {name: value for name, value in asdict(settings).items() if name != "source_mpp"}


def tile_missing(
    sources: Sequence[SlideSource], out: Path, settings: TilingSettings, workers: int | None, scheduler: str | None
) -> dict[str, str]:
    """Tile the slides that the folder lacks, and return the cause of each failure.

    Only this process writes, so a cluster's workers need no access to the folder.
    """
    missing = [source for source in sources if not slide_file(out, source.name).exists()]
    failures, in_a_row = {}, 0
    with progress("Tiling slides", len(sources), done := len(sources) - len(missing)) as update:
        for source, outcome in run_tasks(partial(cut_tiles, settings), missing, workers, scheduler):
            if isinstance(outcome, Error):
                failures[source.name] = str(outcome)
            else:
                spacing, tiles = outcome
                known = {**barcode_parts(source.name), "mpp": spacing}
                write_slide(out, source.name, known, list(tiles), list(tiles.values()))
            in_a_row = in_a_row + 1 if isinstance(outcome, Unreachable) else 0
            if in_a_row >= _MOST_NETWORK_FAILURES_IN_A_ROW:
                raise JobError(f"{in_a_row} slides in a row could not be fetched: {outcome} The same command resumes.")
            update(done := done + 1)
    return failures


def finish(out: Path, settings: TilingSettings, names: Iterable[str], failures: dict[str, str]) -> TileSet:
    counts = {name: tile_count(out, name) for name in sorted(names)}
    if shown := list(counts)[:: len(counts) // _SHEET_SLIDES + 1]:
        rows = [_sample_tiles(out, name) for name in shown]
        save_sheet(draw_sheet(rows, row_titles=shown, cell_px=min(settings.size, 128)), out / CONTACT_SHEET)
    tile_set = TileSet(settings.mpp, settings.size, counts, dict(sorted(failures.items())))
    TILES_FORMAT.write(out / TILES_FILE, tile_set)
    return tile_set


def _sample_tiles(out: Path, name: str) -> list[np.ndarray]:
    images = read_slide_images(out, name)
    return [decode(image, lambda: name) for image in images[:: max(1, len(images) // _SHEET_TILES)][:_SHEET_TILES]]
