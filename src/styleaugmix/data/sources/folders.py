"""Folders of images, whose levels name the split, the domain and the label."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError, listing
from ..columns import NO_COLUMN, Columns, Known, words_in
from ..decoding import IMAGE_SUFFIXES
from ..roles import Roles, usual_role
from ..split_names import is_plain_split, split_named, suggest_splits
from ..stores import FileStore
from ..table import Table
from ..values import name_key, truth_of
from .cells import TABLE_SUFFIXES
from .listing import list_files
from .path_splits import add_path_splits

_LEVEL_ROLES = ("label", "domain", "patient", "slide", "split", "mpp", "stain")
_CLASS_WORD = re.compile(
    r"(non?)?(tumou?r(al)?|tum|cancer(ous)?)|(ab)?norm(al)?|benign|malignant|healthy|.*carcinoma|metasta.*|stromal?"
    r"|a?typical|mito(sis|ses|tic)|lymphocytes?|epitheli.*|necro.*|invasive|ms[is]|class|label|grade|gleason"
)
_KINDS = {
    "magnification": r"(mag\w*?)?[ _-]?(x\d[\d.]*|\d[\d.]*[ _-]?(x|px|mpp|um))|level[ _-]?\d+",
    "patient": r"(patient|case|subject|pat|pt)[ _-]?\d+|tcga-\w\w-\w{4}",
    "slide": r"(slide|wsi)[ _-]?\d.*|tcga-\w\w-\w{4}-.*",
    "domain": r".*(hospital|cent(er|re)|clinic|scanner|institut).*|(site|lab|domain)([ _-].*|\d+|.)",
}

Level = Sequence[str]


def read_folder(root: Path, columns: Columns, known: Known, innermost: str) -> Table:
    """Unless `columns.folders` names the levels, a lone level beside the split plays the role `innermost`."""
    paths = list_files(root, IMAGE_SUFFIXES)
    if not paths:
        raise InputError(f"{root} holds no images, Parquet files or manifest.csv. Check the path.")
    store, roles = FileStore(root, paths), Roles()
    parents = pa.array([path.rpartition("/")[0] for path in paths]).dictionary_encode()
    folders: list[list[str]] = [parent.split("/") if parent else [] for parent in parents.dictionary.to_pylist()]
    if levels := columns.folders or _remembered_levels(folders, known):
        level_roles = _named_roles(levels)
    else:
        level_roles = _usual_roles(folders, roles.doubts, columns, known, innermost)
    for depth, role in enumerate(level_roles):
        if role:
            # In a folder that is too shallow, only the name of a split can be trusted.
            names = [f[depth] if len(f) >= len(level_roles) or _is_split_at(f, depth, role) else "" for f in folders]
            roles.texts[role] = pa.chunked_array([pa.array(names).take(parents.indices)])
            roles.used[role] = f"folder level {depth + 1} ({listing(sorted(set(filter(None, names))), 5)})"
    if roles.wants_split(columns):
        unnamed = f"^(?:[^/]*/){{{len(level_roles) if levels else 0}}}"
        add_path_splits(roles, pc.replace_substring_regex(store.paths, unnamed, "", max_replacements=1))
        _doubt_lists(root, roles)
    used_levels = "/".join(role or "*" for role in level_roles) if any(level_roles) else None
    return Table.of(store, roles.texts, roles.reading(replace(columns, folders=used_levels)))


def _remembered_levels(folders: list[list[str]], known: Known) -> str | None:
    """A run's own levels, if these folders are as deep and have some of its classes in the same place."""
    levels = known.columns.folders.split("/") if known.columns and known.columns.folders else []
    if "label" not in levels or max(map(len, folders)) != len(levels):
        return None
    labels = {name_key(folder[levels.index("label")]) for folder in folders if len(folder) == len(levels)}
    return "/".join(levels) if labels & set(map(name_key, known.classes)) else None


def _is_split_at(folder: list[str], depth: int, role: str) -> bool:
    return role == "split" and depth < len(folder) and bool(split_named(folder[depth]))


def _named_roles(levels: str) -> list[str | None]:
    roles = []
    for name in levels.strip("/").split("/"):
        role = next((r for r in _LEVEL_ROLES if name == r or usual_role(name, r) is not None), None)
        if role in roles if role else name.strip() != "*":
            raise InputError(f"--folders has {name!r}. Each level must be * or, once each, {listing(_LEVEL_ROLES)}.")
        roles.append(role)
    return roles


def _usual_roles(
    folders: list[list[str]], doubts: dict[str, str], columns: Columns, known: Known, innermost: str
) -> list[str | None]:
    """The role of each level, as far as the names make it clear. What they do not is added to `doubts`."""
    depth = max(map(len, folders))
    levels = list(zip(*(folder for folder in folders if len(folder) == depth), strict=True))
    roles: list[str | None] = [None] * depth
    others = []
    for n, level in enumerate(levels):
        splits = set(map(split_named, set(level)))
        if None not in splits and (len(splits) > 1 or all(map(is_plain_split, level))) and "split" not in roles:
            roles[n] = None if columns.split else "split"
            continue
        others.append(n)
        if not columns.split and suggest_splits({folder[n] for folder in folders if len(folder) > n}):
            doubts["split"] = _question(levels, "Some folders seem to name a split, and others do not")
    found = _other_roles([levels[n] for n in others], known, innermost)
    if found is None:
        doubts["label"] = _question(levels, "It is not clear which folders are the classes")
        if len(others) == 2 and _recur(*(levels[n] for n in others)):
            doubts["domain"] = doubts["label"]
    for n, role in zip(others, found or (), strict=False):
        roles[n] = role
    return roles


def _other_roles(levels: list[Level], known: Known, innermost: str) -> list[str] | None:
    if not levels:
        return []
    if len(levels) == 1:
        return (
            None if innermost == "label" and _kind(levels[0], known) not in (None, "label", "number") else [innermost]
        )
    if len(levels) > 2:
        return None
    outer, inner = (_kind(level, known) for level in levels)
    if not _recur(*levels) and innermost != "label":
        return ["domain", innermost]
    if not _recur(*levels) and len(set(levels[0])) > 1:  # labels recur at each hospital, and slides do not
        return None
    lone = len(set(levels[0])) == 1
    is_label = inner in ("label", "number") or (inner is None and (lone or outer in _KINDS))
    if is_label and outer != "label" and not outer == inner == "number":
        return [outer if outer in ("patient", "slide") else "domain", "label"]
    return None


def _recur(outer: Level, inner: Level) -> bool:
    inner = [name.casefold() for name in inner]
    return len(set(zip(map(str.casefold, outer), inner, strict=True))) > len(set(inner))


def _kind(level: Collection[str], known: Known) -> str | None:
    """What a level's names say that they are. `number` is 0 and 1, or yes and no, which are likely labels."""
    names = set(map(name_key, level))
    if names <= set(map(name_key, known.classes)):
        return "label"
    if names & {name_key(domain) for domain in known.domains if domain is not None}:
        return "domain"
    for kind, pattern in _KINDS.items():
        if all(re.fullmatch(pattern, name) for name in names):
            return kind
    if any(_CLASS_WORD.fullmatch(word) for name in set(level) for word in words_in(name)):
        return "label"
    return "number" if all(truth_of(name) is not None for name in names) else None


def _question(levels: Sequence[Level], problem: str) -> str:
    shown = "; ".join(f"level {n} has {listing(sorted(set(level)), 4)}" for n, level in enumerate(levels, 1))
    return (
        f"{problem}: {shown}. Give each level its role with --folders, as in `--folders domain/label`, "
        "`--folders label/slide` or `--folders 'split/label/*'`, where * skips a level."
    )


def _doubt_lists(root: Path, roles: Roles) -> None:
    """A file such as `test.txt` beside the images probably lists a split."""
    lists = [p.name for p in root.iterdir() if p.suffix.lower() in TABLE_SUFFIXES and split_named(p.stem) == "test"]
    if lists and "split" not in roles.texts:
        roles.doubts["split"] = (
            f"{root / min(lists)} may list test images. Give one table with a split column as DATA, or ignore it "
            f"with --split-column {NO_COLUMN}."
        )
