"""Parquet files whose images are bytes, as on Hugging Face, or paths."""

import re
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.errors import InputError
from ..columns import Columns
from ..stores import FileStore
from ..table import Table
from ..values import SPLITS
from .paths import existing_files


class ParquetStore:
    """Images in Parquet files.

    Parquet can only read a whole row group, so the first use of a group copies its images to a temporary
    file. Any one of them then costs a single read, and none is held in memory.
    """

    def __init__(self, groups: list[tuple[Path, str, int, int]], sizes: list[int], names: pa.ChunkedArray):
        self._arguments = (groups, sizes, names)
        self._groups = groups  # each a file, its image column, the group's number and its first row there
        self._starts = np.cumsum([0, *sizes])
        self._names = names
        self._spans = np.full((len(names), 2), -1, np.int64)
        self._lock = threading.Lock()
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)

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
        with self._lock:
            if self._spans[row, 0] < 0:
                self._copy_group(self._group_of(row))
            offset, length = self._spans[row].tolist()
            self._copy.seek(offset)
            return self._copy.read(length)

    def _group_of(self, row: int) -> int:
        return int(np.searchsorted(self._starts, row, side="right")) - 1

    def _position(self, row: int) -> tuple[Path, int]:
        group = self._group_of(row)
        path, _, _, first_row = self._groups[group]
        return path, first_row + row - self._starts[group] + 1

    def _copy_group(self, group: int) -> None:
        path, column, number, _ = self._groups[group]
        offset = self._copy.seek(0, 2)
        lengths: list[int] = []
        for images in image_batches(path, column, number):
            self._copy.write(b"".join(images))
            lengths += map(len, images)
        spans = self._spans[self._starts[group] : self._starts[group + 1]]
        spans[:, 1] = lengths
        spans[:, 0] = offset + np.cumsum(lengths) - lengths


def read_parquet(paths: Sequence[Path], columns: Columns, extra: Sequence[str] = ()) -> tuple[Table, pa.Table]:
    """The files as one table, and beside it the columns called `extra`, where they exist."""
    groups, sizes, parts, files = [], [], [], []
    for path in paths:
        with opened(path) as file:
            schema = file.schema_arrow
            found = {role: schema.names[n] for role, n in columns.locate(schema.names, path).items()}
            embedded = [field.name for field in schema if _holds_images(field.type)]
            image = embedded[0] if embedded and not columns.image and found["image"] not in embedded else found["image"]
            wanted = found | {name: name for name in extra if name in schema.names}
            if wanted["image"] in embedded:
                kind = schema.field(image).type
                has_path = pa.types.is_struct(kind) and kind.get_field_index("path") >= 0
                wanted["image"] = f"{image}.path" if has_path else ""
            read = file.read(sorted(set(filter(None, wanted.values())))).flatten()
            count = file.metadata.num_rows
            texts = {
                role: (read[name] if name else pa.nulls(count)).cast(pa.large_string()) for role, name in wanted.items()
            }
            if "split" not in texts and (split := _split_in_name(path)):
                texts["split"] = pa.repeat(pa.scalar(split, pa.large_string()), count)
            parts.append(pa.table(texts))
            if image not in embedded:
                store = existing_files(path, parts[-1]["image"])
                files += [str(store.root / name) for name in store.paths.to_pylist()]
                continue
            first_row = 0
            for number in range(file.num_row_groups):
                groups.append((path.absolute(), image, number, first_row))
                sizes.append(file.metadata.row_group(number).num_rows)
                first_row += sizes[-1]
    if groups and files:
        raise InputError("Some of these Parquet files hold images and others paths. Give one kind at a time.")
    joined = pa.concat_tables(parts, promote_options="default")
    if not len(joined):
        raise InputError(f"{paths[0]} has no rows. Give files with one row for each image.")
    # A missing number is often stored as NaN.
    texts = {name: pc.if_else(pc.equal(joined[name], "nan"), None, joined[name]) for name in joined.column_names}
    return Table.of(FileStore(Path(), files) if files else ParquetStore(groups, sizes, joined["image"]), texts), joined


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


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _split_in_name(path: Path) -> str | None:
    words = {SPLITS[word] for word in re.findall(r"id_val|[a-z]+", path.stem.lower()) if word in SPLITS}
    return words.pop() if len(words) == 1 else None
