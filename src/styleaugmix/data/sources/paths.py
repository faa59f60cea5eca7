"""The image paths written in a table, matched to the files that exist."""

import os
import unicodedata
from functools import cache
from pathlib import Path

import pyarrow as pa

from ...core.errors import InputError
from ..stores import FileStore


def existing_files(table_file: Path, written: pa.ChunkedArray, lines: object = ()) -> FileStore:
    """Check every path from the table's folder. Slashes, case and accents may be as Windows or macOS had them."""
    root = table_file.absolute().parent

    # One listing for each folder is far cheaper than one look-up for each file, above all over a network.
    @cache
    def entries(folder: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        try:
            for name in os.listdir(root / folder):
                found.setdefault(_folded(name), []).append(name)
        except (OSError, ValueError):
            pass
        return found

    def find(path: str) -> str | None:
        parent, slash, name = path.rpartition("/")
        folder = find_folder(parent + slash)
        if folder is None:
            return None
        matches = entries(folder).get(_folded(name), [])
        return folder + name if name in matches else folder + matches[0] if len(matches) == 1 else None

    @cache
    def find_folder(folder: str) -> str | None:
        if os.path.isdir(root / folder):
            return folder
        found = find(folder.rstrip("/"))
        return found and f"{found}/"

    chunks, row = [], 0
    for chunk in written.chunks:
        paths = []
        for text in chunk.to_pylist():
            path = find((text or "").strip().replace("\\", "/"))
            if path is None:
                where = FileStore(root, written.fill_null(""), table_file.name, lines).where(row)
                problem = "does not exist" if text and text.strip() else "has no image path"
                raise InputError(f"{where.strip()} {problem}. Paths start at the table's folder, {root}.")
            paths.append(path)
            row += 1
        chunks.append(pa.array(paths, pa.large_string()))
    return FileStore(root, pa.chunked_array(chunks, pa.large_string()), table_file.name, lines)


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()
