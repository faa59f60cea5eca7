"""Where a table's encoded images are kept."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from ..core.files import Location, check_readable_name, file_stamp
from .decoding import MAX_FILE_BYTES, UnusableImage


class Portion(Protocol):
    """Some of a store's images, in a form that is cheap to send to another process."""

    @property
    def rows(self) -> np.ndarray: ...

    def readers(self) -> Iterator[Callable[[], bytes]]:
        """For each row in turn, what gives its bytes."""


class Store(Protocol):
    """It must give the right bytes in any thread, after a fork and after pickling."""

    @property
    def root(self) -> Path:
        """The folder under which what is learned about these images is remembered."""

    def __len__(self) -> int: ...

    def read(self, row: int) -> bytes: ...

    def name(self, row: int) -> str:
        """What the user calls this image."""

    def where(self, row: int) -> str:
        """How to find this image, for a message."""

    def stamps(self, rows: np.ndarray) -> np.ndarray:
        """For each row, a uint64 that changes whenever its image does, and costs far less than reading it."""

    def portions(self, rows: np.ndarray, size: int) -> Iterator[Portion]:
        """Ascending rows, divided in order into portions of about `size`."""


@dataclass(frozen=True)
class Listing:
    """The cells of a table that name files."""

    table: str
    names: pa.ChunkedArray
    lines: Sequence[int]

    def where(self, row: int) -> str:
        return f"{(self.names[int(row)].as_py() or '').strip()} ({self.table}, row {self.lines[row]})".lstrip()


class FileStore:
    """Loose files, by paths that are absolute or start at `root`."""

    def __init__(self, root: Path, paths: Sequence[str] | pa.ChunkedArray, listing: Listing | None = None):
        self.root = root.absolute()
        if not isinstance(paths, pa.ChunkedArray):
            for path in paths:
                check_readable_name(path)
            paths = pa.chunked_array([paths], pa.large_string())
        self.paths: pa.Array = paths.combine_chunks()
        self._listing = listing

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, row: int) -> str:
        return (self._listing.names if self._listing else self.paths)[int(row)].as_py().strip()

    def where(self, row: int) -> str:
        return self._listing.where(row) if self._listing else str(self.root / self.name(row))

    def read(self, row: int) -> bytes:
        return read_file(os.path.join(self.root, self.paths[int(row)].as_py()))

    def files(self, rows: np.ndarray) -> list[str]:
        """The absolute path of each row."""
        root = str(self.root)
        return [os.path.join(root, path) for path in self.paths.take(rows).to_pylist()]

    def stamps(self, rows: np.ndarray) -> np.ndarray:
        return np.fromiter(map(_stamp_if_there, self.files(rows)), np.uint64, len(rows))

    def portions(self, rows: np.ndarray, size: int) -> Iterator[Portion]:
        for start in range(0, len(rows), size):
            yield _Files(some := rows[start : start + size], self.files(some))


@dataclass(frozen=True)
class _Files:
    rows: np.ndarray
    paths: list[str]

    def readers(self) -> Iterator[Callable[[], bytes]]:
        return (partial(read_file, path) for path in self.paths)


def read_file(path: Location) -> bytes:
    """The bytes of an image file."""
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise UnusableImage("is over 1 GB. Cut it up with `styleaugmix tile`.")
            return file.read()
    except OSError as error:
        raise UnusableImage(f"cannot be read: {error.strerror}. Check the file.") from error


def _stamp_if_there(path: str) -> int:
    try:
        return file_stamp(path)
    except OSError:
        return 0  # reading it will say what is wrong
