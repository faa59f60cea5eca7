"""The tile set format: one Parquet file of tiles for each slide, and a record that lists them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.files import damaged
from ...core.records import Format
from ..columns import Columns
from ..parquet_store import opened
from ..table import Table
from .parquet import read_parquet

TILES_FILE = "tiles.json"
_ROW_GROUP_BYTES = 16 << 20
_SCHEMA = pa.schema(
    {
        "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
        **dict.fromkeys(["slide", "site", "patient"], pa.string()),
        "mpp": pa.float64(),
        "split": pa.string(),
        **dict.fromkeys(["x", "y"], pa.int64()),
    }
)


class Tile(NamedTuple):
    corner: tuple[int, int]
    """Its x and y in pixels of level 0."""
    jpeg: bytes


@dataclass(frozen=True)
class TileSet:
    """What `tile_slides` and `fetch tcga` made.

    Attributes:
        mpp: The tiles' spacing in microns per pixel. Each tile also records its own, which may differ by 2%.
        tile_px: A tile's side in pixels.
        slides: The number of tiles from each slide in the folder.
        failures: The cause, for each slide of the last run that gave no tiles.
    """

    mpp: float
    tile_px: int
    slides: dict[str, int]
    failures: dict[str, str]


TILES_FORMAT = Format("tiles", TileSet)


def slide_file(folder: Path, slide: str) -> Path:
    return folder / "tiles" / f"{slide}.parquet"


def write_tiles(sink: Path | IO[bytes], slide: str, known: Mapping[str, object], tiles: Iterable[Tile]) -> None:
    """Write one slide's file, holding only a part of it at a time. `known` has the `site`, `patient` and `mpp`."""
    with pq.ParquetWriter(sink, _SCHEMA, compression="none", use_dictionary=False) as writer:
        rows: list[dict[str, object]] = []
        held_bytes = 0
        for (x, y), jpeg in tiles:
            if held_bytes > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
                rows, held_bytes = [], 0
            image = {"bytes": jpeg, "path": f"{slide}_{x}_{y}"}
            rows.append({"image": image, "slide": slide, **known, "split": "train", "x": x, "y": y})
            held_bytes += len(jpeg)
        writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))


def tile_count(path: Path) -> int:
    with opened(path) as file:
        return file.metadata.num_rows


def first_tiles(path: Path, count: int) -> tuple[float, list[Tile]]:
    """The spacing of a slide's tiles, and the first few of them."""
    with opened(path) as file:
        rows = next(file.iter_batches(count, [0], use_threads=False)).to_pylist()
    return rows[0]["mpp"], [Tile((row["x"], row["y"]), row["image"]["bytes"]) for row in rows]


def read_tile_set(folder: Path, columns: Columns) -> Table:
    tiles = TILES_FORMAT.read(folder / TILES_FILE)
    if not tiles.slides or any(Path(slide).name != slide for slide in tiles.slides):
        raise damaged(folder / TILES_FILE, "it lists no usable slides")
    return read_parquet([slide_file(folder, slide) for slide in tiles.slides], columns)[0]
