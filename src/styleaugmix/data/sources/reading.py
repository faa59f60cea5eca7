"""From whatever the user names as DATA to a table."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError
from ...core.files import Location
from ...runtime.folder import JOB_FILE
from ..columns import Columns, Known
from ..decoding import IMAGE_SUFFIXES
from ..stores import FileStore
from ..table import Table
from . import wilds
from .cells import TABLE_SUFFIXES
from .folders import read_folder
from .listing import list_files
from .parquet import read_parquet
from .spreadsheet import read_spreadsheet
from .tile_set import TILES_FILE, read_tile_set

Data = Table | Location | Sequence[Location]

_MANIFESTS = ("manifest.csv", "metadata.csv", "labels.csv", "manifest.xlsx", "labels.xlsx")


def read_table(
    data: Data, columns: Columns | None = None, innermost: str = "label", known: Known | None = None
) -> Table:
    """Read what any command takes as DATA. No image is opened until it is asked for.

    Args:
        data: A CSV or .xlsx table, Parquet files, images, a folder of any of these, a tile set or a WILDS folder.
        columns: The columns and folder levels whose roles are not clear from their names.
        innermost: The role of the folders that hold the images, where they are the only level.
        known: What a job already knows, such as a run's columns and classes.

    Returns:
        A table, whose `image(row)` gives uint8 RGB pixels.

    Example:
        `sam.read_table("patches.csv").image(0)`
    """
    if isinstance(data, Table):
        return data
    columns, known, paths = columns or Columns(), known or Known(), _named(data)
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Check the path.")
    suffixes = {path.suffix.lower() if path.is_file() else "/" for path in paths}
    if suffixes == {".parquet"}:
        return (
            wilds.read_mirror(paths, columns) if wilds.is_mirror(paths[0]) else read_parquet(paths, columns, known)[0]
        )
    if suffixes and suffixes <= IMAGE_SUFFIXES:
        return Table.of(FileStore(Path(), [str(path) for path in paths]), {})
    if len(paths) != 1:
        raise InputError("Give one folder, one table, several Parquet files or several images as DATA.")
    [path] = paths
    if folder := wilds.official_folder(path):
        return wilds.read_official(folder)
    if suffixes <= TABLE_SUFFIXES:
        return read_spreadsheet(path, columns, known)
    if path.is_file():
        raise InputError(f"{path} is not a CSV, .xlsx, Parquet or image file. Cut a slide up with `styleaugmix tile`.")
    if (path / TILES_FILE).exists() or ((path / JOB_FILE).exists() and any(path.glob("tiles/*.parquet"))):
        return read_tile_set(path, columns)
    if manifests := _manifests_in(path):
        if len(manifests) > 1:
            raise InputError(f"{path} holds both {manifests[0].name} and {manifests[1].name}. Give one as DATA.")
        return read_spreadsheet(manifests[0], columns, known)
    if files := list_files(path, {".parquet"}, made_by=("tile", "fetch tcga")):
        return read_table([path / file for file in files], columns, known=known)
    return read_folder(path, columns, known, innermost)


def input_paths(data: Data) -> list[Path]:
    """The files and folders that the user named as DATA, and the table that such a folder stands for."""
    paths = [] if isinstance(data, Table) else _named(data)
    return paths + [manifest for path in paths if path.is_dir() for manifest in _manifests_in(path)]


def _named(data: Location | Sequence[Location]) -> list[Path]:
    return [Path(data)] if isinstance(data, str | os.PathLike) else [Path(path) for path in data]


def _manifests_in(folder: Path) -> list[Path]:
    """A workbook counts only where there is no CSV, which will have been saved from it."""
    found = sorted(file for file in folder.iterdir() if file.name.lower() in _MANIFESTS)
    return [file for file in found if file.suffix.lower() == ".csv"] or found
