"""`tile` and `fetch`."""

import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from ..datasets.settings import TcgaSample
from ..slides.settings import TilingSettings
from .options import OutFolder, Scheduler, with_settings
from .output import print_table

if TYPE_CHECKING:
    from ..data.sources.tile_set import TileSet

fetch = Typer(help="Download public data.", no_args_is_help=True, rich_markup_mode=None)

Workers = Annotated[int | None, Option(help="Local processes. Default: one for each core.")]
DataUrl = Annotated[
    str | None, Option(help="Where the GDC's slides are: an API, or a template with {id} and {filename}.")
]
# The GDC's own client opens no more connections than this.
_MOST_GDC_WORKERS = 8


@with_settings(TilingSettings)
def tile(
    slides: Annotated[list[str], Argument(metavar="SLIDES...", help="Files, folders, URLs or a GDC manifest.")],
    out: OutFolder,
    workers: Workers = None,
    scheduler: Scheduler = None,
    data_url: DataUrl = None,
    **options: Any,
) -> None:
    """Cut tissue tiles from slides: a random sample, or all of them."""
    from ..pipelines.tile import tile_slides
    from ..slides.manifests import API_URL

    tiles = tile_slides(slides, out, workers=workers, scheduler=scheduler, data_url=data_url or API_URL, **options)
    _print_tiles(tiles, out)
    raise Exit(bool(tiles.failures))


@fetch.command()
@with_settings(TcgaSample, TilingSettings, without=("all", "coords"))
def tcga(
    out: Annotated[Path, Option(help="The folder to write. The same command resumes in it.")] = Path("tcga"),
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and its size, and fetch no slide.")] = False,
    workers: Annotated[int, Option(help="Local processes, each with one connection.")] = _MOST_GDC_WORKERS,
    scheduler: Scheduler = None,
    api_url: Annotated[str | None, Option(help="The GDC API. Default: the public one.")] = None,
    data_url: DataUrl = None,
    **options: Any,
) -> None:
    """Tile a seeded sample of TCGA's slides, reading only the bytes that are needed."""
    from ..core.settings import make_settings
    from ..datasets.tcga import draw_candidates, estimated_bytes
    from ..pipelines.fetch_tcga import fetch_tcga
    from ..slides.manifests import API_URL, barcode_parts

    sample = make_settings(TcgaSample, {field.name: options.pop(field.name, None) for field in fields(TcgaSample)})
    settings, slides = make_settings(TilingSettings, options), sample.slides
    if dry_run:
        candidates = draw_candidates(sample, settings.seed, api_url or API_URL)
        chosen = candidates[:slides]
        print_table(["slide", "MB"], ([file.filename, round(file.size / 1e6)] for file in chosen))
        whole, read = sum(file.size for file in chosen) / 1e9, estimated_bytes(chosen, settings) / 1e9
        sites = {barcode_parts(file.filename)["site"] for file in chosen}
        print(f"{slides} of {len(candidates)} slides, from {len(sites)} sites.")
        print(
            f"They hold {whole:.1f} GB. Up to {slides * settings.tiles} tiles take an estimated {read:.2f} GB of reads."
        )
        return
    tiles = fetch_tcga(out, sample, settings, api_url or API_URL, data_url, workers, scheduler)
    _print_tiles(tiles, out)
    if len(tiles.slides) < slides:
        sys.exit(f"Error: only {len(tiles.slides)} of {slides} slides could be tiled, and no replacement is left.")


@fetch.command()
def camelyon17(
    out: OutFolder,
    source: Annotated[
        str, Option(help="official (a 10.7 GB archive), or mirror (Parquet on Hugging Face).")
    ] = "official",
    url: Annotated[str | None, Option(help="Another address for the archive, or for the mirror's hub.")] = None,
    archive_bytes: Annotated[int | None, Option(min=1, help="Its rough size, if --url serves another one.")] = None,
) -> None:
    """Download Camelyon17-WILDS."""
    from ..datasets.camelyon17 import fetch_camelyon17

    fetch_camelyon17(out, source, url, archive_bytes)
    print(f"Camelyon17-WILDS is in {out}")


def _print_tiles(tiles: "TileSet", out: Path) -> None:
    from ..pipelines.tile import CONTACT_SHEET

    for slide, cause in tiles.failures.items():
        print(f"Left out {slide}: {cause}", file=sys.stderr)
    look = f" Look at {out / CONTACT_SHEET}" if tiles.slides else ""
    print(f"{sum(tiles.slides.values())} tiles from {len(tiles.slides)} slides are in {out}.{look}")
