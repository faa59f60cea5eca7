"""CSV files as people save them."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from ...core.errors import InputError
from ..columns import Columns, plain_name
from ..table import Table
from .paths import existing_files

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
MAX_TABLE_BYTES = 4 << 30
_HEADER_WITHIN_LINES = 50
_CHUNK_ROWS = 100_000


def read_spreadsheet(path: Path, columns: Columns) -> Table:
    texts, lines = read_columns(path, columns.names_for("image"), lambda header: columns.locate(header, path))
    return Table.of(existing_files(path, texts["image"], lines), texts)


def read_columns(
    path: Path, header_names: Sequence[str], locate: Callable[[list[str]], dict[str, int]]
) -> tuple[dict[str, pa.ChunkedArray], array]:
    """The columns that `locate` picks, as text, and each row's line number.

    The header is the first row with one of `header_names`, so a title may stand above it.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 30} GB for a CSV. Use Parquet.")
    content = path.read_bytes()
    match = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8.")
    file = io.TextIOWrapper(io.BytesIO(content), match.encoding, newline="")
    top = [file.readline().lstrip("\ufeff") for _ in range(_HEADER_WITHIN_LINES)]
    start = next(
        (n for n, line in enumerate(top) if set(header_names) & set(map(plain_name, _cells(line)))),
        next((n for n, line in enumerate(top) if line.strip()), 0),
    )
    delimiter = _delimiter(top[start])
    positions = locate(header := _cells(top[start]))
    width = max((n + 1 for n, name in enumerate(header) if name.strip()), default=0)
    file.seek(0)
    for _ in range(start + 1):
        file.readline()

    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    chunks: dict[str, list[pa.Array]] = {role: [] for role in positions}
    cells: dict[str, list[str]] = {role: [] for role in positions}
    lines = array("q")

    def flush() -> None:
        for role, values in cells.items():
            chunks[role].append(pa.array(values, pa.large_string()))
            values.clear()

    try:
        for row in reader:
            if not "".join(row).strip() or row == header:
                continue
            lines.append(start + 1 + reader.line_num)
            if "".join(row[len(header) :]).strip():
                raise csv.Error(f"it has more cells than the header; quote any cell that holds {delimiter!r}")
            row += [""] * (width - len(row))
            for role, position in positions.items():
                if "\n" in row[position]:
                    raise csv.Error("a cell runs over several lines; close its quote")
                cells[role].append(row[position])
            if len(lines) % _CHUNK_ROWS == 0:
                flush()
    except csv.Error as error:
        raise InputError(f"Cannot read {path} at row {start + 1 + reader.line_num}: {error}.") from error
    if not lines:
        raise InputError(f"{path} has no rows under its header. Add one row for each image.")
    flush()
    return {role: pa.chunked_array(parts) for role, parts in chunks.items()}, lines


def _delimiter(line: str) -> str:
    import clevercsv  # slow to import, and most commands read no table

    # The header alone decides, since the cells below it may hold decimal commas and backslashes.
    dialect = clevercsv.Detector().detect(re.sub(r"[^,;\t|\"]+", "x", line.strip(" \r\n")[:4096]) or "x", ",;\t|")
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _cells(line: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=_delimiter(line), skipinitialspace=True), [])
