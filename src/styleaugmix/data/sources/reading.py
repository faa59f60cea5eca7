"""From whatever the user names as DATA to a table."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError
from ...runtime.folder import JOB_FILE
from ..columns import Columns
from ..decoding import IMAGE_SUFFIXES
from ..stores import FileStore
from ..table import Table
from . import wilds
from .folders import list_files, read_folder
from .parquet import read_parquet
from .spreadsheet import TABLE_SUFFIXES, read_spreadsheet
from .tile_set import TILES_FILE, read_tile_set

Location = str | os.PathLike[str]
Data = Table | Location | Sequence[Location]

_MANIFESTS = ("manifest.csv", "metadata.csv", "labels.csv")


def read_table(data: Data, columns: Columns | None = None, innermost: str = "label") -> Table:
    """Read a WILDS folder, Parquet files, a CSV, images, folders of images, or a tile set.

    `innermost` is the role of the folder that directly holds an image, unless `columns.folders` says.
    """
    if isinstance(data, Table):
        return data
    columns = columns or Columns()
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else [Path(path) for path in data]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Check the path.")
    suffixes = {path.suffix.lower() if path.is_file() else "/" for path in paths}
    if suffixes == {".parquet"}:
        return wilds.read_mirror(paths, columns) if wilds.is_mirror(paths[0]) else read_parquet(paths, columns)[0]
    if suffixes and suffixes <= IMAGE_SUFFIXES:
        return Table.of(FileStore(Path(), [str(path) for path in paths]), {})
    if len(paths) != 1:
        raise InputError("Give one folder, one CSV, several Parquet files or several images as DATA.")
    [path] = paths
    if folder := wilds.official_folder(path):
        return wilds.read_official(folder)
    if suffixes <= TABLE_SUFFIXES:
        return read_spreadsheet(path, columns)
    if path.is_file():
        raise InputError(f"{path} is not a CSV, Parquet or image file. Save a spreadsheet as CSV; `tile` a slide.")
    if (path / TILES_FILE).exists() or ((path / JOB_FILE).exists() and any(path.glob("tiles/*.parquet"))):
        return read_tile_set(path, columns)
    if manifests := sorted(file for file in path.iterdir() if file.name.lower() in _MANIFESTS):
        if len(manifests) > 1:
            raise InputError(f"{path} holds both {manifests[0].name} and {manifests[1].name}. Give one as DATA.")
        return read_spreadsheet(manifests[0], columns)
    if files := list_files(path, {".parquet"}):
        return read_table([path / file for file in files], columns)
    return read_folder(path, columns.folders, innermost)
