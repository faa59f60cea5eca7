"""The paths or ids written in a table, matched to the image files that exist."""

import os
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from ...core.errors import InputError, listing
from ...core.files import Location
from ..decoding import IMAGE_SUFFIXES
from ..stores import FileStore, Listing
from .listing import list_files, refuse_folder

Index = dict[str, list[str]]


def existing_files(table_file: Path, listed: Listing, images: Location | None = None) -> FileStore:
    """Find each row's file, from the table's folder or anywhere under `images`.

    An ending may be left out, and slashes, case and accents may be as Windows or macOS had them.
    """
    if images is not None and not Path(images).is_dir():
        raise InputError(f"--images must be a folder, and {images} is not. Check the path.")
    finder = _Finder(table_file.absolute().parent if images is None else Path(images).absolute(), images is not None)
    chunks, missing, row = [], [], 0
    for chunk in listed.names.chunks:
        paths = []
        for text in chunk.to_pylist():
            if not (text := (text or "").strip()):
                raise InputError(f"{listed.where(row)} has no image path. Fill it in, or remove the row.")
            matches = finder.matches(text.replace("\\", "/"))
            if len(matches) > 1:
                raise InputError(f"{listed.where(row)} could be {listing(sorted(matches), 4)}. Write its whole path.")
            paths += matches
            if not matches:
                missing.append(row)
            row += 1
        chunks.append(pa.array(paths, pa.large_string()))
    if missing:
        rest = f", nor do {len(missing) - 1:,} more: {listing(map(listed.where, missing[1:11]))}" * (len(missing) > 1)
        remedy = "Check the ids and --images." if images else "If the images lie elsewhere, give that as --images."
        raise InputError(f"{listed.where(missing[0])} does not exist{rest}. Paths start at {finder.root}. {remedy}")
    return FileStore(finder.root, pa.chunked_array(chunks, pa.large_string()), listed)


class _Finder:
    """One listing for each folder is far cheaper than one look-up for each file, above all over a network."""

    def __init__(self, root: Path, at_any_depth: bool) -> None:
        self.root = root
        self._at_any_depth = at_any_depth
        self._folders: dict[str, _Folder | None] = {}

    def matches(self, path: str) -> list[str]:
        parent, slash, name = path.rpartition("/")
        folder = self._folder(parent + slash)
        found = folder.files_called(name) if folder else []
        return found or (self._everywhere.get(_folded(path), []) if self._at_any_depth else [])

    def _folder(self, path: str) -> "_Folder | None":
        if path not in self._folders:
            self._folders[path] = self._find_folder(path)
        return self._folders[path]

    def _find_folder(self, path: str) -> "_Folder | None":
        if os.path.isdir(self.root / path):
            return _Folder(self.root, path)
        parent, slash, name = path.rstrip("/").rpartition("/")
        above = self._folder(parent + slash) if name else None
        matches = [n for n in above.folders if _folded(n) == _folded(name)] if above else []
        return _Folder(self.root, f"{above.path}{matches[0]}/") if above and len(matches) == 1 else None

    @cached_property
    def _everywhere(self) -> Index:
        return _index(list_files(self.root, IMAGE_SUFFIXES))


class _Folder:
    def __init__(self, root: Path, path: str) -> None:
        self.path = path
        _, self.folders, files = next(os.walk(root / path, onerror=refuse_folder))
        self._files = set(files)

    def files_called(self, name: str) -> list[str]:
        return [self.path + name] if name in self._files else self._loosely.get(_folded(name), [])

    @cached_property
    def _loosely(self) -> Index:
        return _index(self.path + name for name in self._files)


def _index(paths: Iterable[str]) -> Index:
    """Files by name, and images also by name without its ending."""
    index: Index = {}
    for path in paths:
        name = _folded(path.rpartition("/")[2])
        stem, dot, ending = name.rpartition(".")
        for key in (name, stem) if dot + ending in IMAGE_SUFFIXES else (name,):
            index.setdefault(key, []).append(path)
    return index


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()
