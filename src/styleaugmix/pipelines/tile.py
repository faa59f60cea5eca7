"""From slides to a tile set."""

import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..core.errors import Error, InputError
from ..core.files import write_bytes
from ..core.settings import lists_settings, make_settings
from ..data.decoding import decode
from ..data.sheets import draw_sheet, save_sheet
from ..data.sources.tile_set import TILES_FILE, TILES_FORMAT, TileSet, first_tiles, slide_file, tile_count
from ..runtime.folder import claim
from ..runtime.web import Unreachable
from ..slides.cutting import Tiling
from ..slides.inputs import Slides, find_slides
from ..slides.ledger import SlideLedger
from ..slides.manifests import API_URL
from ..slides.settings import TilingOptions, TilingSettings
from ..slides.slide import SlideSource

CONTACT_SHEET = "contact-sheet.jpg"
_SHEET_SLIDES, _SHEET_TILES = 40, 10


@lists_settings(TilingSettings)
def tile_slides(
    slides: Slides,
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    data_url: str = API_URL,
    **options: Unpack[TilingOptions],
) -> TileSet:
    """Cut tissue tiles from slides. One that fails stops no other, and a rerun does only what is missing.

    A slide is known by its content, so each is tiled once and keeps its name, however it is moved or renamed.

    Args:
        slides: Files, folders, URLs or a GDC manifest.
        out: The folder to write.
        workers: Local processes. Default: one for each core.
        scheduler: The address of a Dask scheduler to run on.
        data_url: Where a manifest's slides are: an API, or a template with `{id}` and `{filename}`.
        **options: The fields of `TilingSettings`.

    Returns:
        The number of tiles from each slide, and the cause for each slide that gave none.

    Example:
        tiles = tile_slides("archive/", "tiles", all=True, size=224, mpp=0.5)
        print(tiles.slides, tiles.failures)
    """
    out, settings = Path(out), make_settings(TilingSettings, options)
    if (settings.all or settings.coords) and (options.get("tiles") or (settings.all and settings.coords)):
        raise InputError("--tiles, --all and --coords each choose the tiles. Give one of them.")
    sources = find_slides(slides, data_url)
    # Unless a spacing is asked for, a coordinate file's tiles keep their own extent.
    tiling = Tiling(settings, None if settings.coords and options.get("mpp") is None else settings.mpp)
    with claim(out, "tile", fixed_settings(tiling)):
        failures = tile_missing(sources, out, tiling, workers, scheduler)
        return finish(out, tiling, (file.stem for file in (out / "tiles").glob("[!.]*.parquet")), failures)


def fixed_settings(tiling: Tiling) -> dict[str, Any]:
    """The slides' own spacings are left out, since they may be added or corrected later."""
    settings = tiling.settings
    choice = {"all": True} if settings.all else {"coords": True} if settings.coords else {"tiles": settings.tiles}
    return choice | {"size": settings.size, "mpp": tiling.mpp, "seed": settings.seed}


def tile_missing(
    sources: Sequence[SlideSource], out: Path, tiling: Tiling, workers: int | None, scheduler: str | None
) -> dict[str, str]:
    """Tile the slides that the folder lacks, and return the cause of each failure."""
    ledger = SlideLedger(out, lambda name: [slide_file(out, name)], tiling.settings)
    sources = _recognise_unrecorded(ledger, sources, out, tiling)
    work = tiling.to_bytes if scheduler else partial(tiling.to_folder, out.absolute())
    for source, (stated_mpp, content) in ledger.run("Tiling slides", work, sources, workers, scheduler):
        if content:
            write_bytes(slide_file(out, source.name), content)
        ledger.add(source, stated_mpp)
    return ledger.failures


def finish(out: Path, tiling: Tiling, names: Iterable[str], failures: dict[str, str]) -> TileSet:
    """Write the contact sheet, and the record that makes the folder a tile set."""
    counts = {name: tile_count(slide_file(out, name)) for name in sorted(names)}
    shown = list(counts)[:: len(counts) // _SHEET_SLIDES + 1]
    samples = [_sample_tiles(slide_file(out, name)) for name in shown]
    size, mpp = tiling.settings.size, tiling.settings.mpp
    if samples:
        spacings, rows = zip(*samples, strict=True)
        save_sheet(draw_sheet(rows, row_titles=shown, cell_px=min(size, 128)), out / CONTACT_SHEET)
        mpp = tiling.mpp or statistics.median_low(spacings)
    tile_set = TileSet(mpp, size, counts, dict(sorted(failures.items())))
    TILES_FORMAT.write(out / TILES_FILE, tile_set)
    return tile_set


def _recognise_unrecorded(
    ledger: SlideLedger, sources: Sequence[SlideSource], out: Path, tiling: Tiling
) -> list[SlideSource]:
    """Record the tiles that the first release, or a killed job, left with no digest, if their pixels are a slide's.

    Returns:
        The slides, less those that would replace or repeat tiles that are not recognised.
    """
    unrecorded = {file.stem.casefold(): file for file in (out / "tiles").glob("[!.]*.parquet")}
    for name in ledger.records:
        unrecorded.pop(name.casefold(), None)
    doubts = {}
    for source in sources:
        for name in (source.name.casefold(), f"{source.name}-{source.qualifier}".casefold()):
            if name in unrecorded and not source.fault:
                try:
                    ledger.add(replace(source, name=unrecorded[name].stem), tiling.recognise(unrecorded[name], source))
                    del unrecorded[name]
                except Unreachable:
                    raise
                except Error as error:
                    doubts[source] = name, str(error)
    refused = {source: cause for source, (name, cause) in doubts.items() if name in unrecorded}
    ledger.failures |= {source.name: cause for source, cause in refused.items()}
    return [source for source in sources if source not in refused]


def _sample_tiles(file: Path) -> tuple[float, list[np.ndarray]]:
    spacing, tiles = first_tiles(file, _SHEET_TILES**3)
    spread = tiles[:: max(1, len(tiles) // _SHEET_TILES)][:_SHEET_TILES]
    return spacing, [decode(tile.jpeg, lambda: str(file)) for tile in spread]
