"""Parquet files whose images are bytes, as on Hugging Face, or paths."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ..columns import Columns
from ..parquet_store import ParquetStore, RowGroup, opened
from ..stores import FileStore
from ..table import Table
from ..values import SPLITS
from .paths import existing_files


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
                groups.append(RowGroup(path.absolute(), image, number, first_row))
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


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _split_in_name(path: Path) -> str | None:
    words = {SPLITS[word] for word in re.findall(r"id_val|[a-z]+", path.stem.lower()) if word in SPLITS}
    return words.pop() if len(words) == 1 else None
