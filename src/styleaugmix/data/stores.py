"""Where a table's encoded images are kept."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from ..core.errors import InputError
from .decoding import MAX_FILE_BYTES


class Store(Protocol):
    def __len__(self) -> int: ...

    def read(self, row: int) -> bytes: ...

    def name(self, row: int) -> str:
        """What the user calls this image."""

    def where(self, row: int) -> str:
        """How to find this image, for a message."""


class FileStore:
    """Loose files, by paths that are absolute or start at `root`."""

    def __init__(self, root: Path, paths: Sequence[str] | pa.ChunkedArray, listed_in: str = "", lines: object = ()):
        self.root = root.absolute()
        self.paths = paths if isinstance(paths, pa.ChunkedArray) else pa.chunked_array([paths], pa.large_string())
        self._listed_in = listed_in
        self._lines = np.asarray(lines)

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def file_numbers(self) -> np.ndarray:
        """A number for each row, which rows that name the same file share."""
        return self.paths.combine_chunks().dictionary_encode().indices.to_numpy()

    def name(self, row: int) -> str:
        return self.paths[int(row)].as_py()

    def where(self, row: int) -> str:
        if not self._listed_in:
            return str(self.root / self.name(row))
        return f"{self.name(row)} ({self._listed_in}, row {self._lines[row] if len(self._lines) else row + 1})"

    def read(self, row: int) -> bytes:
        try:
            with open(os.path.join(self.root, self.name(row)), "rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                    raise InputError(f"{self.where(row)} is over 1 GB. Cut it up with `styleaugmix tile`.")
                return file.read()
        except OSError as error:
            raise InputError(f"Cannot read {self.where(row)}: {error.strerror}. Check the file.") from error
