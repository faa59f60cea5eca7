"""The cells of a CSV file or an Excel workbook, as people save them."""

import csv
import io
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import python_calamine

from ...core.errors import InputError, listing
from ..values import tidy

_WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls"})
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"}) | _WORKBOOK_SUFFIXES
MAX_TABLE_BYTES = 4 << 30
_HEADER_WITHIN_ROWS = 50
_CHUNK_CELLS = 100_000
_LAST_LINE = "\x1e"  # follows every file, so that a quote that never closes shows by swallowing it
_OPEN_QUOTE = "a cell runs over the rows below it; close its quote"

Row = tuple[int, list[str]]
"""Its number in the file, and its cells."""


@dataclass(frozen=True)
class Cells:
    """A table as text."""

    header: list[str]
    columns: list[pa.ChunkedArray]
    lines: array
    """Each row's number in the file."""


def read_cells(path: Path, is_heading: Callable[[str], bool]) -> Cells:
    """The header is the first row with a cell that `is_heading`, so a title may stand above it."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 30} GB for a table. Use Parquet.")
    rows = (_workbook_rows if path.suffix.lower() in _WORKBOOK_SUFFIXES else _csv_rows)(path, is_heading)
    top = list(islice(rows, _HEADER_WITHIN_ROWS))
    start = _header_in(top, is_heading)[1]
    header = top[start][1] if top else []
    chunks: list[list[pa.Array]] = [[] for _ in header]
    lines = array("q")
    body = (row for row in chain(top[start + 1 :], rows) if "".join(row[1]).strip() and row[1] != header)
    while some := list(islice(body, 1 + _CHUNK_CELLS // max(1, len(header)))):
        for line, cells in some:
            lines.append(line)
            if len(cells) != len(header):
                if "".join(cells[len(header) :]).strip():
                    raise _unreadable(path, line, "it has more cells than the header; quote any that holds a separator")
                cells[:] = (cells + [""] * len(header))[: len(header)]
        for chunk, column in zip(chunks, zip(*(cells for _, cells in some), strict=True), strict=True):
            chunk.append(pa.array(column, pa.large_string()))
    return Cells(list(map(tidy, header)), [pa.chunked_array(chunk, pa.large_string()) for chunk in chunks], lines)


def _header_in(rows: list[Row], is_heading: Callable[[str], bool]) -> tuple[bool, int]:
    """Whether any row is a header, and where it is, or else where the first that is not empty is."""
    for n, (_, cells) in enumerate(rows):
        if any(is_heading(tidy(cell)) for cell in cells):
            return True, n
    return False, next((n for n, (_, cells) in enumerate(rows) if "".join(cells).strip()), 0)


def _csv_rows(path: Path, is_heading: Callable[[str], bool]) -> Iterator[Row]:
    content = path.read_bytes()
    match = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8.")
    file = io.TextIOWrapper(io.BytesIO(content), match.encoding, newline="")
    top = [line.lstrip("\ufeff") for line in islice(file, 2 * _HEADER_WITHIN_ROWS)]
    # The header alone decides, since the cells below it may hold decimal commas.
    delimiter = max(",;\t|", key=lambda delimiter: _fit(top, delimiter, is_heading))
    reader = _reader(chain(top, file, [_LAST_LINE]), delimiter)
    line, width = 1, 2
    try:
        for cells in reader:
            if cells == [_LAST_LINE]:
                return
            if reader.line_num > line and any(_swallows_rows(cell, delimiter, width) for cell in cells):
                raise _unreadable(path, line, _OPEN_QUOTE)
            width = max(width, len(cells))
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:  # which only a cell of over 128 kB causes
        raise _unreadable(path, line, _OPEN_QUOTE) from error


def _reader(lines: Iterable[str], delimiter: str) -> "csv.Reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _fit(lines: list[str], delimiter: str, is_heading: Callable[[str], bool]) -> tuple[bool, int]:
    """Whether a delimiter yields a header, and of how many cells."""
    shortened = (line[: csv.field_size_limit() // len(lines)] for line in lines)
    rows = list(enumerate(_reader(shortened, delimiter)))
    found, start = _header_in(rows, is_heading)
    return found, len(rows[start][1]) if rows else 0


def _swallows_rows(cell: str, delimiter: str, width: int) -> bool:
    """A note may have several lines, but not a row's worth of separators in each. Its own are followed by spaces."""
    breaks = len([line for line in cell.splitlines() if line]) - 1
    separators = cell.count(delimiter) - cell.count(f"{delimiter} ")
    return cell.endswith(_LAST_LINE) or (breaks > 0 and separators >= max(1, breaks * (width - 1) * 0.75))


def _workbook_rows(path: Path, is_heading: Callable[[str], bool]) -> Iterator[Row]:
    try:
        with python_calamine.load_workbook(path) as book:
            visible = python_calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            sheets = {name: _sheet_rows(book.get_sheet_by_name(name, load_merged_cells=True)) for name in names}
    except python_calamine.CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook ({error}). Save it again, or as CSV.") from error
    tables = [name for name, rows in sheets.items() if _header_in(rows[:_HEADER_WITHIN_ROWS], is_heading)[0]]
    if len(tables) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {listing(tables)}. Join them on one sheet, with a column "
            "for what divides them, or save one alone."
        )
    return iter(sheets[tables[0]] if tables else next(filter(None, sheets.values()), []))


def _sheet_rows(sheet: python_calamine.CalamineSheet) -> list[Row]:
    rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # such as one patient beside several rows
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return list(enumerate(rows, 1))


def _as_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _unreadable(path: Path, line: int, cause: str) -> InputError:
    return InputError(f"Cannot read {path} at row {line}: {cause}.")
