"""Images that lie inside Parquet files."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from ..core.errors import InputError
from ..core.files import file_stamp
from .stores import Portion

# Each portion of a row group reads past the rows before its own, so many would cost more than they save.
_MOST_PORTIONS_IN_A_GROUP = 8


class RowGroup(NamedTuple):
    path: Path
    column: str
    number: int
    first_row: int
    """Counted within its file."""


class ParquetStore:
    """Parquet can only read a whole row group, so the first use of a group copies its images to a temporary file.

    Any one of them then costs a single read, and none is held in memory.
    """

    def __init__(self, groups: list[RowGroup], sizes: list[int], names: pa.ChunkedArray):
        self.root = groups[0].path.parent
        self._arguments = (groups, sizes, names)
        self._groups = groups
        self._starts = np.cumsum([0, *sizes])
        self._names = names
        # Forked processes would share one file's position, so each has a copy of its own.
        self._copies: dict[int, _Copy] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __len__(self) -> int:
        return len(self._names)

    def name(self, row: int) -> str:
        if name := self._names[int(row)].as_py():
            return name
        path, number = self._position(row)
        return f"{path.name}#{number}"

    def where(self, row: int) -> str:
        path, number = self._position(row)
        return f"Row {number} of {path}"

    def read(self, row: int) -> bytes:
        copy = self._copies.get(os.getpid()) or self._copies.setdefault(os.getpid(), _Copy(len(self)))
        with copy.lock:
            if copy.spans[row, 0] < 0:
                group = self._group_of(row)
                copy.add(self._starts[group], image_batches(*self._groups[group][:3]))
            offset, length = copy.spans[row].tolist()
            copy.file.seek(offset)
            return copy.file.read(length)

    def stamps(self, rows: np.ndarray) -> np.ndarray:
        stamp_of = cache(file_stamp)
        firsts = [xxhash.xxh3_64_intdigest(f"{g.column} {g.number}".encode(), stamp_of(g.path)) for g in self._groups]
        groups = self._group_of(rows)
        return np.array(firsts, np.uint64)[groups] + (rows - self._starts[groups]).astype(np.uint64)

    def portions(self, rows: np.ndarray, size: int) -> Iterator[Portion]:
        for group, members in enumerate(np.split(rows, np.searchsorted(rows, self._starts[1:-1]))):
            if count := min(-(-len(members) // size), _MOST_PORTIONS_IN_A_GROUP):
                for some in np.array_split(members, count):
                    yield _GroupRows(some, self._groups[group], self._starts[group])

    def _group_of(self, rows: Any) -> Any:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def _position(self, row: int) -> tuple[Path, int]:
        group = self._group_of(row)
        return self._groups[group].path, self._groups[group].first_row + row - self._starts[group] + 1


class _Copy:
    def __init__(self, count: int) -> None:
        self.lock = threading.Lock()
        self.spans = np.full((count, 2), -1, np.int64)  # each row's offset and length
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def add(self, first_row: int, batches: Iterator[list[bytes]]) -> None:
        offset = self.file.seek(0, os.SEEK_END)
        lengths: list[int] = []
        with open(self.file.fileno(), "wb", closefd=False) as file:  # no buffer outlives this, for a fork to flush
            for images in batches:
                file.write(b"".join(images))
                lengths += map(len, images)
        spans = self.spans[first_row : first_row + len(lengths)]
        spans[:, 1] = lengths
        spans[:, 0] = offset + np.cumsum(lengths) - lengths


@dataclass(frozen=True)
class _GroupRows:
    rows: np.ndarray
    group: RowGroup
    start: int

    def readers(self) -> Iterator[Callable[[], bytes]]:
        wanted = np.bincount(self.rows - self.start).tolist()
        return (
            partial(bytes, image) for image in compress(chain.from_iterable(image_batches(*self.group[:3])), wanted)
        )


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as a Parquet table ({error}). Replace the file.") from error


def image_batches(path: Path, column: str, group: int) -> Iterator[list[bytes]]:
    with opened(path) as file:
        for batch in file.iter_batches(256, [group], [column], use_threads=False):
            images = batch[0].field("bytes") if pa.types.is_struct(batch[0].type) else batch[0]
            yield [image or b"" for image in images.to_pylist()]
