"""The split that images' paths name, where nothing else names one."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from ..columns import NO_COLUMN
from ..roles import Roles
from ..split_names import MAY_NAME_A_SPLIT, most_held_out, suggest_splits
from ..values import distinct_cells


def add_path_splits(roles: Roles, paths: pa.Array) -> None:
    """Use the folders' names, or else the files'. If they speak for only some of the rows, ask."""
    if not pc.any(pc.match_substring_regex(paths, MAY_NAME_A_SPLIT)).as_py():
        return
    ends = pc.min_max(paths).as_py()
    shared_folder = os.path.commonprefix([ends["min"], ends["max"]]).rpartition("/")  # noqa: RUF071
    paths = pc.utf8_slice_codeunits(paths, len(shared_folder[0] + shared_folder[1]))
    parts = pc.extract_regex(paths, r"(?s)(?P<folders>^.*/|^)(?P<files>[^/]*)$")
    for kind in ("folders", "files"):
        # Numbers and names that cannot matter are levelled, so that few distinct ones are left to look at.
        texts = pc.if_else(pc.match_substring_regex(parts.field(kind), MAY_NAME_A_SPLIT), parts.field(kind), "")
        names, rows = distinct_cells(pa.chunked_array([pc.replace_substring_regex(texts, r"\d+", "0")]))
        splits = [most_held_out(name.split("/")) for name in names]
        if len(set(splits)) < 2 or not suggest_splits({part for name in names for part in name.split("/")}):
            continue
        if None in splits:
            example = paths[int((rows == splits.index(max(filter(None, splits), key="train".__ne__))).argmax())]
            roles.doubts["split"] = (
                f"Some paths name a split, as {example} does, and others do not. List the images in a table with a "
                f"split column, or ignore those names with --split-column {NO_COLUMN}."
            )
        else:
            roles.texts["split"] = pa.chunked_array([pa.array(splits).take(rows)])
            roles.used["split"] = f"the names of the images' {kind}"
        return
