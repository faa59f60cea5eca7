"""Parquet files whose images are bytes, as on Hugging Face, or paths."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.errors import InputError
from ..columns import Columns, Known, squashed
from ..parquet_store import ParquetStore, RowGroup, opened
from ..roles import Roles, assign_roles, could_play
from ..split_names import most_held_out, split_named
from ..stores import FileStore, Listing, Store
from ..table import Table
from .path_splits import add_path_splits
from .paths import existing_files

_TEXT_LIKE = re.compile("(large_)?string|u?int|float|double|decimal|bool|date")


def read_parquet(
    paths: Sequence[Path], columns: Columns, known: Known | None = None, extra: Sequence[str] = ()
) -> tuple[Table, pa.Table]:
    """The files as one table, and beside it the columns called `extra`, as text."""
    groups, sizes, parts, files = [], [], [], []
    roles, known = Roles(), known or Known()
    for path, split in zip(paths, _splits_in_paths(paths), strict=True):
        with opened(path) as file:
            own, embedded = _read_roles(file, path, columns, known)
            count = file.metadata.num_rows
            if split and (own.wants_split(columns) or (split != "train" and _is_all_train(own, columns))):
                own.texts["split"] = pa.repeat(pa.scalar(split, pa.large_string()), count)
                own.used["split"] = "the names of the Parquet files and their folders"
            parts.append(pa.table(own.texts | {name: _as_text(file, name) for name in extra}))
            if embedded:
                counts = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
                firsts = np.cumsum([0, *counts]).tolist()
                groups += [RowGroup(path.absolute(), own.names["image"], n, firsts[n]) for n in range(len(counts))]
                sizes += counts
            else:
                listed = existing_files(
                    path, Listing(path.name, own.texts["image"], range(1, count + 1)), columns.images
                )
                files += listed.files(np.arange(count))
        header = list(dict.fromkeys(roles.header + own.header))
        roles = Roles({}, own.names | roles.names, own.used | roles.used, own.doubts | roles.doubts, header)
    if groups and files:
        raise InputError("Some of these Parquet files hold images and others paths. Give one kind at a time.")
    joined = pa.concat_tables(parts, promote_options="permissive")
    if not len(joined):
        raise InputError(f"{paths[0]} has no rows. Give files with one row for each image.")
    roles.texts = {name: joined[name] for name in joined.column_names if name not in roles.doubts}
    store: Store = FileStore(paths[0].parent, files) if files else ParquetStore(groups, sizes, joined["image"])
    if isinstance(store, FileStore) and roles.wants_split(columns):
        add_path_splits(roles, store.paths)
    return Table.of(store, roles.texts, roles.reading(columns)), joined


def _is_all_train(roles: Roles, columns: Columns) -> bool:
    """As every tile set's is. Such a column divides nothing, so it yields to a folder called `test`."""
    return not columns.split and "split" in roles.texts and pc.unique(roles.texts["split"]).to_pylist() == ["train"]


def _read_roles(file: pq.ParquetFile, path: Path, columns: Columns, known: Known) -> tuple[Roles, bool]:
    """One file's roles, and whether it holds the images themselves, which then win over their paths."""
    names = file.schema_arrow.names
    embedded = [field.name for field in file.schema_arrow if _holds_images(field.type)]
    if embedded and not columns.image:
        candidates = [name for name in embedded if could_play(name, "image", columns, known)] or embedded
        columns = replace(columns, image=candidates[0])
    roles = assign_roles(names, cache(lambda position: _as_text(file, names[position])), path, columns, known)
    if roles.texts["image"].null_count == len(roles.texts["image"]):  # bare bytes take their names from beside them
        beside = next((name for name in names if squashed(name) in ("path", "filename", "imagepath")), None)
        roles.texts["image"] = _as_text(file, beside) if beside else roles.texts["image"]
    return roles, roles.names["image"] in embedded


def _as_text(file: pq.ParquetFile, name: str) -> pa.ChunkedArray:
    """A column's cells. Images stand for their paths, and what cannot be text is empty."""
    kind = file.schema_arrow.types[file.schema_arrow.names.index(name)]
    if pa.types.is_struct(kind) and kind.get_field_index("path") >= 0:
        return file.read([f"{name}.path"], use_threads=False).flatten()[0].cast(pa.large_string())
    if not _TEXT_LIKE.match(str(kind.value_type if pa.types.is_dictionary(kind) else kind)):
        return pa.chunked_array([pa.nulls(file.metadata.num_rows, pa.large_string())])
    return pc.cast(file.read([name], use_threads=False)[0], pa.large_string())


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _splits_in_paths(paths: Sequence[Path]) -> list[str | None]:
    """What each file's name says, and its folders below the one that holds them all."""
    parents = [Path(os.path.abspath(path)).parent.parts for path in paths]
    shared = len(os.path.commonprefix(parents))  # noqa: RUF071 (of parts, and across drives)
    stems = [path.stem for path in paths]
    folders = [most_held_out(parent[shared:]) for parent in parents]
    if any(folders) and len(set(map(split_named, stems))) == 1:  # a word that every file has divides nothing
        return folders
    return [most_held_out([folder or "", stem]) for folder, stem in zip(folders, stems, strict=True)]
