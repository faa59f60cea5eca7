"""Folders of images, whose levels name the split, the domain and the label."""

import os
from collections.abc import Container, Iterator
from pathlib import Path

import pyarrow as pa

from ...core.errors import InputError, listing
from ..columns import USUAL_NAMES, plain_name
from ..decoding import IMAGE_SUFFIXES
from ..stores import FileStore
from ..table import ROLES, Table
from ..values import SPLITS


def list_files(root: Path, suffixes: Container[str]) -> list[str]:
    """Files under `root` as sorted relative paths, without the litter that operating systems leave."""
    found, seen = [], set()
    for folder, folders, names in os.walk(root, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = [n for n in folders if not _is_litter(n) and os.path.realpath(f"{folder}/{n}") not in seen]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        found += [prefix + n for n in names if not _is_litter(n) and os.path.splitext(n)[1].lower() in suffixes]
    return sorted(found)


def read_folder(root: Path, levels: str | None, innermost: str) -> Table:
    """`levels` names the role of each folder level. Without it, the innermost level plays `innermost`."""
    paths = list_files(root, IMAGE_SUFFIXES)
    if not paths:
        raise InputError(f"{root} holds no images, Parquet files or manifest.csv. Check the path.")
    parents = [path.rpartition("/")[0] for path in paths]
    parts = {parent: parent.split("/") if parent else [] for parent in parents}
    roles = _named_roles(levels) if levels else _usual_roles(list(parts.values()), innermost)
    texts = {
        role: pa.chunked_array([[parts[p][level] if len(parts[p]) >= len(roles) else "" for p in parents]])
        for level, role in enumerate(roles)
        if role
    }
    return Table.of(FileStore(root, paths), texts)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _named_roles(levels: str) -> list[str | None]:
    role_of = {name: role for role in ROLES for name in (role, *USUAL_NAMES[role])} | {"*": None}
    names = [plain_name(name) for name in levels.strip("/").split("/")]
    if unknown := [name for name in names if name not in role_of]:
        raise InputError(f"--folders has {unknown[0]!r}. Each level must be * or one of {listing(ROLES)}.")
    return [role_of[name] for name in names]


def _usual_roles(folders: list[list[str]], innermost: str) -> list[str | None]:
    depth = max(map(len, folders))
    levels = list(zip(*(folder for folder in folders if len(folder) == depth), strict=True))
    is_split = [all(plain_name(name) in SPLITS for name in level) for level in levels]
    roles = _other_roles([level for level, split in zip(levels, is_split, strict=True) if not split], innermost)
    return ["split" if split else next(roles, None) for split in is_split]


def _other_roles(levels: list[tuple[str, ...]], innermost: str) -> Iterator[str]:
    """No roles at all where a guess could take slides for labels. Training then asks for --folders."""
    if len(levels) == 1:
        yield innermost
    elif len(levels) == 2:
        outer, inner = ([name.casefold() for name in level] for level in levels)
        if len(set(zip(outer, inner, strict=True))) > len(set(inner)):  # labels recur in each domain, slides do not
            yield from ("domain", "label")
        elif innermost != "label" or len(set(outer)) == 1:
            yield from ("domain", innermost)
