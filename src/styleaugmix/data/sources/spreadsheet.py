"""Tables that list images, in CSV files and workbooks."""

from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

from ...core.errors import InputError
from ..columns import Columns, Known, squashed
from ..roles import Roles, assign_roles, could_play
from ..stores import Listing
from ..table import Table
from .cells import Cells, read_cells
from .path_splits import add_path_splits
from .paths import existing_files


def read_spreadsheet(path: Path, columns: Columns, known: Known) -> Table:
    roles, lines = read_roles(path, columns, known)
    store = existing_files(path, Listing(path.name, roles.texts["image"], lines), columns.images)
    if roles.wants_split(columns):
        add_path_splits(roles, store.paths)
    return Table.of(store, roles.texts, roles.reading(columns))


def read_roles(path: Path, columns: Columns, known: Known, key: str = "image") -> tuple[Roles, array]:
    """The columns by role, and each row's number. Rows are told apart by the role `key`: an image, or a slide."""
    cells = read_cells(path, lambda name: could_play(name, key, columns, known))
    roles = assign_roles(cells.header, cells.columns.__getitem__, path, columns, known, key)
    return roles, _lines(path, cells)


def read_columns(
    path: Path, header_names: Sequence[str], locate: Callable[[list[str]], dict[str, int]]
) -> tuple[dict[str, pa.ChunkedArray], array]:
    """The columns that `locate` picks from the header, which has one of `header_names`, and each row's number."""
    headings = set(map(squashed, header_names))
    cells = read_cells(path, lambda name: squashed(name) in headings)
    return {role: cells.columns[position] for role, position in locate(cells.header).items()}, _lines(path, cells)


def _lines(path: Path, cells: Cells) -> array:
    if not cells.lines:
        raise InputError(f"{path} has no rows under its header. Add one row for each image.")
    return cells.lines
