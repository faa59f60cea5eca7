"""Camelyon17-WILDS, from the official folder or the Parquet mirror, with the official four splits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import InputError
from ..columns import Columns
from ..roles import Roles
from ..stores import Listing
from ..table import Table
from ..values import Category
from .parquet import read_parquet
from .paths import existing_files
from .spreadsheet import read_columns

FOLDER = "camelyon17_v1.0"
RELEASE_FILE = "RELEASE_v1.0.txt"
_METADATA = ("patient", "node", "x_coord", "y_coord", "tumor", "slide", "center", "split")
_ROLES = {"label": "tumor", "domain": "center", "x": "x_coord", "y": "y_coord"} | {
    role: role for role in ("patient", "slide", "split")
}
_MIRROR = {"image", "label", "center", "image_id", "patient", "node", "slide"}
_SPLITS = ("id_val", "test", "train", "val")


def official_folder(path: Path) -> Path | None:
    """The folder with `metadata.csv` and `patches`, if `path` is that folder, its parent or that file."""
    candidates = (path.parent,) if path.name == "metadata.csv" else (path, path / FOLDER)
    return next((c for c in candidates if (c / "metadata.csv").is_file() and _has_patches(c)), None)


def read_official(folder: Path) -> Table:
    metadata = folder / "metadata.csv"

    def locate(header: list[str]) -> dict[str, int]:
        if missing := [name for name in _METADATA if name not in header]:
            raise InputError(f"{metadata} lacks the WILDS column {missing[0]!r}. Restore the official file.")
        return {name: header.index(name) for name in _METADATA}

    texts, lines = read_columns(metadata, ["center"], locate)
    paths = []
    for patient, node, x, y in zip(*(texts[name].to_pylist() for name in _METADATA[:4]), strict=True):
        slide = f"patient_{patient.zfill(3)}_node_{node}"
        paths.append(f"patches/{slide}/patch_{slide}_x_{x}_y_{y}.png")
    store = existing_files(metadata, Listing(metadata.name, pa.chunked_array([paths]), lines))
    roles = Roles({role: texts[name] for role, name in _ROLES.items()}, dict(_ROLES), header=list(_METADATA))
    table = Table.of(store, roles.texts, roles.reading(Columns()))
    return _with_official_splits(table, table.columns["split"].equals(1))


def is_mirror(path: Path) -> bool:
    try:
        return set(pq.read_schema(path).names) >= _MIRROR
    except (pa.ArrowException, OSError):
        return False  # the Parquet reader says what is wrong


def read_mirror(paths: Sequence[Path], columns: Columns) -> Table:
    table, extra = read_parquet(paths, columns, extra=["image_id"])
    table = _with_official_splits(table, ~table.complete("split", "the WILDS mirror").equals("train"))
    # The official evaluator expects the order of metadata.csv, which `image_id` is taken to number.
    return table[np.argsort(extra["image_id"].cast(pa.int64()).to_numpy(), kind="stable")]


def _has_patches(folder: Path) -> bool:
    return (folder / RELEASE_FILE).exists() or any(folder.glob("patches/patient_*_node_*"))


def _with_official_splits(table: Table, set_aside: np.ndarray) -> Table:
    centre = table.complete("domain", "Camelyon17-WILDS")
    rules = {"val": centre.equals(1), "test": centre.equals(2), "id_val": set_aside}
    codes = np.select(list(rules.values()), [_SPLITS.index(name) for name in rules], _SPLITS.index("train"))
    reading = replace(table.reading, used={**table.reading.used, "split": "the official splits of Camelyon17-WILDS"})
    return replace(table.with_column("split", Category(codes.astype(np.int32), _SPLITS)), reading=reading)
