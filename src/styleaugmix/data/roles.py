"""Which column of a user's table plays which role. Where two could, neither does until the user says."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import InputError, listing
from .columns import NO_COLUMN, Columns, Known, Reading, squashed, words_in
from .split_names import is_plain_split, split_named, suggest_splits
from .values import Category, distinct_cells, truth_of

_ID = "(?:ids?|names?|no|nr|num|number|code|barcode|uu?id|identifier|idx|index|key)"
_FILE = "(?:path|file|filename|filepath)"
_PICTURE = "(?:image|img|tile|patch)"
# For each role, patterns of squashed names, from the clearest down. The first that matches any column decides.
USUAL_NAMES = {
    "image": (
        *("path", "imagepath", "filepath", "image", "img", "filename", "file", "imagebytes"),
        f"{_PICTURE}(?:{_FILE}|name)|paths|images|files|fname|rel(?:ative)?path",
        f"{_PICTURE}{_ID}",
        "id",
    ),
    "label": (
        "labels?",
        f"(?:label|class|target|tumou?r|diagnosis)(?:name)?|(?:label|class){_ID}|(?:class|true)label|groundtruth",
    ),
    "domain": (
        f"domain{_ID}?",
        f"hospital{_ID}?",
        f"(?:medical)?(?:center|centre|site|institution|institute|clinic){_ID}?",
    ),
    "patient": (
        f"(?:id)?patients?{_ID}?|(?:pat|pt){_ID}|pid",
        f"(?:id)?(?:case|subject|participant|donor)(?:submitter)?{_ID}?",
        f"(?!.*per|in|out|n(?:um)?patient).+patient{_ID}?",
    ),
    "slide": (
        f"(?:id)?slides?{_ID}?",
        f"(?:wsi|wholeslide(?:image)?){_ID}?",
        f"(?:slide|wsi){_FILE}|(?!.*per|n(?:um)?slide).+(?:slide|wsi){_ID}?",
    ),
    "split": ("splits?", "(?:data|dataset|traintest|trainvaltest)split|split(?:name|type|set)|traintest|trainvaltest"),
    "mpp": ("mpp", "mppx|[uμ]m(?:per)?(?:px|pixel)|micronsperpixel|mpp[uμ]m(?:px)?"),
    "x": ("x", "xcoord(?:inate)?|coordx|xpos|posx|(?:tile|patch)x"),
    "y": ("y", "ycoord(?:inate)?|coordy|ypos|posy|(?:tile|patch)y"),
    "stain": (),
}
_MAY_BE_A_SPLIT = ("set", "subset", "partition")
_MOST_SPLIT_VALUES = 8

Cells = Callable[[int], pa.ChunkedArray]


@dataclass
class Roles:
    """What is found out about a source while it is read."""

    texts: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    """Each role's cells."""
    names: dict[str, str] = field(default_factory=dict)
    """The column that each came from."""
    used: dict[str, str] = field(default_factory=dict)
    """In words, where each came from that is no column."""
    doubts: dict[str, str] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)

    def wants_split(self, columns: Columns) -> bool:
        """Whether it is left to the paths to say."""
        return not ("split" in self.texts or "split" in self.doubts or columns.split)

    def reading(self, columns: Columns) -> Reading:
        used = {role: f"the column {name!r}" for role, name in self.names.items()} | self.used
        ignored = tuple(name for name in dict.fromkeys(self.header) if name.strip() and name not in self.names.values())
        chosen = {role: self.names.get(role, getattr(columns, role)) for role in USUAL_NAMES if hasattr(columns, role)}
        return Reading(
            used, ignored, self.doubts, Columns(**chosen, folders=columns.folders, local_ids=columns.local_ids)
        )


@lru_cache(4096)
def usual_role(name: str, role: str) -> int | None:
    """How clearly a column's name speaks of a role: 0 is the clearest, and None is not at all."""
    return next((rank for rank, pattern in enumerate(USUAL_NAMES[role]) if re.fullmatch(pattern, squashed(name))), None)


def could_play(name: str, role: str, columns: Columns, known: Known) -> bool:
    """Whether a column's name alone makes it a candidate."""
    if chosen := getattr(columns, role, None):
        return squashed(chosen) == squashed(name)
    return (
        squashed(getattr(known.columns, role, None) or "") == squashed(name) != "" or usual_role(name, role) is not None
    )


def assign_roles(
    header: Sequence[str], cells: Cells, source: object, columns: Columns, known: Known, key: str = "image"
) -> Roles:
    """Give each role its column. `cells` gives a column as text, by position, and the role `key` must be found."""
    roles = Roles(header=list(header))
    spoken_for = {squashed(name) for role in USUAL_NAMES if role != "stain" and (name := getattr(columns, role, None))}
    for role in USUAL_NAMES:
        chosen = getattr(columns, role, None)
        found = _named(header, chosen or getattr(known.columns, role, None))
        if not found and not chosen:
            # A column that the user gave one role keeps any other that its name clearly states, but for the label.
            free = {n: name for n, name in enumerate(header) if role != "label" or squashed(name) not in spoken_for}
            found = _clearest(free, role) or (_splits_by_content(header, cells, roles) if role == "split" else [])
        if not found and (role == key or (chosen and squashed(chosen) != NO_COLUMN)):
            raise InputError(
                f"{source} has no {role} column{f' called {chosen!r}' if chosen else ''}. Its columns are "
                f"{listing(header, 30) or 'none'}. Name the right one with --{role}-column."
            )
        if found:
            _settle(roles, role, found, cells, source, role == key)
    if "split" in roles.texts:
        roles.texts["split"] = _as_splits(roles.names["split"], roles.texts["split"])
    elif roles.wants_split(columns):
        _doubt_other_splits(roles, cells, source)
    return roles


def _named(header: Sequence[str], chosen: str | None) -> list[int]:
    if chosen is not None and header.count(chosen) == 1:
        return [header.index(chosen)]
    return [n for n, name in enumerate(header) if chosen and squashed(name) == squashed(chosen)]


def _clearest(names: Mapping[int, str], role: str) -> list[int]:
    ranks = {n: rank for n, name in names.items() if (rank := usual_role(name, role)) is not None}
    return [n for n, rank in ranks.items() if rank == min(ranks.values())]


def _settle(roles: Roles, role: str, found: list[int], cells: Cells, source: object, must: bool) -> None:
    names = [roles.header[n] for n in found]
    if len({name.strip().casefold() for name in names}) < len(names):
        raise InputError(f"{source} has two columns called {names[0].strip()!r}. Rename or remove one.")
    if role in ("image", "x", "y") or all(_group_alike(cells(found[0]), cells(n), role) for n in found[1:]):
        roles.names[role], roles.texts[role] = names[0], cells(found[0])
        return
    roles.doubts[role] = (
        f"In {source}, the {role} could be {' or '.join(map(repr, names))}, which differ. "
        f"Say which with --{role}-column."
    )
    if must:
        raise InputError(roles.doubts[role])


def _group_alike(first: pa.ChunkedArray, second: pa.ChunkedArray, role: str) -> bool:
    """Whether two columns say the same in other words, as `0` and `normal` may."""
    one, other = Category.of(first, role), Category.of(second, role)
    if role in ("split", "mpp"):
        return one.names == other.names and np.array_equal(one.codes, other.codes)
    pairs = np.unique((one.codes.astype(np.int64) << 32) + other.codes)
    return len(pairs) == len(np.unique(one.codes)) == len(np.unique(other.codes))


def _few_values(cells: pa.ChunkedArray) -> set[str]:
    """A column's values, or none if they are too many for a split."""
    if pc.count_distinct(cells[:1000]).as_py() > 4 * _MOST_SPLIT_VALUES:
        return set()
    values = {text.casefold() for text in distinct_cells(cells)[0] if text}
    return values if len(values) <= _MOST_SPLIT_VALUES else set()


def _splits_by_content(header: Sequence[str], cells: Cells, roles: Roles) -> list[int]:
    """The columns, whatever their names, whose values are names of splits."""

    def holds_splits(values: set[str]) -> bool:
        splits = set(map(split_named, values))
        all_plain = bool(values - {"valid"}) and all(map(is_plain_split, values))
        return all_plain or ("train" in splits and len(splits - {None}) > 1)

    return [
        n for n, name in enumerate(header) if name not in roles.names.values() and holds_splits(_few_values(cells(n)))
    ]


def _doubt_other_splits(roles: Roles, cells: Cells, source: object) -> None:
    """Ask about a column such as `is_test`, `set` with the values A and B, or `group` with some rows as `holdout`."""
    for n, name in enumerate(roles.header):
        if name in roles.names.values() or len(values := _few_values(cells(n))) < 2:
            continue
        is_mark = is_plain_split(re.sub("^(is|in|for|use|used)+", "", squashed(name)))
        marks = is_mark and all(truth_of(value) is not None for value in values)
        named = squashed(name) in _MAY_BE_A_SPLIT or "split" in words_in(name)
        if marks or named or suggest_splits(values - {"valid"}):
            roles.doubts["split"] = (
                f"In {source}, the column {name!r} may set test rows apart. Use it with --split-column {name!r}, "
                f"or ignore it with --split-column {NO_COLUMN}."
            )
            return


def _as_splits(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column such as `is_test` in words."""
    values, rows = distinct_cells(cells)
    marked = split_named(name)
    if marked is None or any(value and truth_of(value) is None for value in values):
        return cells
    rest = "test" if marked == "train" else "train"
    return pa.chunked_array([pa.array([marked if truth_of(value) else rest for value in values]).take(rows)])
