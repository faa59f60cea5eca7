"""The tile set format: one Parquet file of tiles for each slide, and a record that lists them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.files import atomic, damaged
from ...core.records import Format
from ..columns import Columns
from ..parquet_store import image_batches, opened
from ..table import Table
from .parquet import read_parquet

TILES_FILE = "tiles.json"


@dataclass(frozen=True)
class TileSet:
    """What `tile` and `fetch tcga` made."""

    mpp: float
    tile_px: int
    slides: dict[str, int]
    """The number of tiles from each slide."""
    failures: dict[str, str]
    """The cause, for each slide that gave no tiles."""


TILES_FORMAT = Format("tiles", TileSet)


def slide_file(folder: Path, slide: str) -> Path:
    return folder / "tiles" / f"{slide}.parquet"


def write_slide(
    folder: Path, slide: str, known: dict[str, object], corners: Sequence[tuple[int, int]], images: Sequence[bytes]
) -> None:
    """`known` holds the columns that all the slide's tiles share. Corners are in pixels of level 0."""
    rows = [
        {
            "image": {"bytes": image, "path": f"{slide}_{x}_{y}"},
            "slide": slide,
            **known,
            "split": "train",
            "x": x,
            "y": y,
        }
        for (x, y), image in zip(corners, images, strict=True)
    ]
    with atomic(slide_file(folder, slide)) as partial:
        pq.write_table(pa.Table.from_pylist(rows), partial, compression="none", use_dictionary=False)


def tile_count(folder: Path, slide: str) -> int:
    with opened(slide_file(folder, slide)) as file:
        return file.metadata.num_rows


def read_slide_images(folder: Path, slide: str) -> list[bytes]:
    return [image for batch in image_batches(slide_file(folder, slide), "image", 0) for image in batch]


def read_tile_set(folder: Path, columns: Columns) -> Table:
    tiles = TILES_FORMAT.read(folder / TILES_FILE)
    if not tiles.slides or any(Path(slide).name != slide for slide in tiles.slides):
        raise damaged(folder / TILES_FILE, "it lists no usable slides")
    return read_parquet([slide_file(folder, slide) for slide in tiles.slides], columns)[0]
