"""Which rows train, which select a model, and which are held out."""

import numpy as np

from ..core.errors import InputError, listing
from .stores import FileStore
from .table import Table
from .values import SPLITS

HELD_OUT: tuple[str, ...] = ("id_val", "val", "test")
_CARVED_SHARE = 0.1


def split_table(table: Table, holdout: str | None = None, check_leaks: bool = True) -> dict[str, Table]:
    """The non-empty parts among `train`, `id_val`, `val` and `test`. A held-out domain is all of `test`."""
    masks = {"train": np.ones(len(table), bool)}
    if "split" in table.columns:
        split = table.complete("split", "splitting")
        if unknown := [name for name in split.names if name not in SPLITS]:
            where = table.where(int(split.equals(unknown[0]).argmax()))
            raise InputError(f"{where} has the split {unknown[0]!r}. Use train, id_val, val or test.")
        masks = {name: split.equals(name) for name in ("train", *HELD_OUT)}
    if holdout is not None:
        domain = table.complete("domain", "--holdout")
        if domain.code_of(holdout) is None:
            raise InputError(f"There is no domain {holdout!r}. The known ones are {listing(domain.names, 50)}.")
        held = domain.equals(holdout)
        masks = {name: mask & ~held for name, mask in masks.items()} | {"test": held}
    parts = {name: table[mask] for name, mask in masks.items() if mask.any()}
    if "train" not in parts:
        raise InputError("No rows are left to train on. Check the split column and --holdout.")
    for seen, held_out in [("train", "val"), ("train", "test"), ("id_val", "test"), ("val", "test")]:
        if check_leaks and seen in parts and held_out in parts:
            _check_apart(parts, seen, held_out)
    if "val" in parts and "id_val" not in parts and _is_familiar(parts["val"], parts["train"]):
        parts["id_val"] = parts.pop("val")
    return parts


def with_validation(parts: dict[str, Table]) -> dict[str, Table]:
    """Where there is no validation part, carve one from `train` that shares no patient or slide with it."""
    if "val" in parts or "id_val" in parts:
        return parts
    train = parts["train"]
    labels = train.complete("label", "training").codes
    groups = _groups(train)
    sizes = np.bincount(groups)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    totals = np.bincount(labels)
    taken = np.zeros_like(totals)
    carved = np.zeros(len(train), bool)
    # The same rows for every seed and method, so that runs compare.
    for group in np.random.default_rng(0).permutation(len(sizes)):
        counts = np.bincount(labels[members[group]], minlength=len(totals))
        short = taken < _CARVED_SHARE * totals
        if not short.any():
            break
        if short[counts > 0].any() and (taken + counts <= 0.6 * totals).all():
            taken += counts
            carved[members[group]] = True
    if not carved.any():
        raise InputError(
            "There are too few slides or patients to set one aside for validation. Add more, or mark some "
            "rows as id_val in a split column."
        )
    return parts | {"train": train[~carved], "id_val": train[carved]}


def _groups(table: Table) -> np.ndarray:
    """One number for all rows that a chain of shared slides or patients links."""
    from scipy.sparse import coo_array, csgraph

    rows, nodes, count = [], [], len(table)
    for codes in _identities(table).values():
        rows.append(np.flatnonzero(codes >= 0))
        nodes.append(count + codes[codes >= 0])
        count += codes.max() + 1
    if not rows:
        return np.arange(len(table))
    edges = np.concatenate(rows), np.concatenate(nodes)
    links = coo_array((np.ones(len(edges[0]), bool), edges), (count, count))
    return csgraph.connected_components(links, directed=False)[1][: len(table)]


def _identities(table: Table) -> dict[str, np.ndarray]:
    codes = {role: table.columns[role].codes for role in ("patient", "slide") if role in table.columns}
    if not codes:
        codes["image"] = np.unique(table.content(), return_inverse=True)[1]
    return codes


def _is_familiar(part: Table, train: Table) -> bool:
    return bool(part.values("domain")) and set(part.values("domain")) <= set(train.values("domain"))


def _check_apart(parts: dict[str, Table], seen: str, held_out: str) -> None:
    first, second = parts[seen], parts[held_out]
    remedy = "Move all its rows to one side" + (", or call that split id_val." if held_out == "val" else ".")
    for role in ("patient", "slide"):
        if shared := set(first.values(role)) & set(second.values(role)):
            where = second.where(int(second.columns[role].equals(min(shared)).argmax()))
            raise InputError(
                f"The {role} {min(shared)!r} is in both {seen} and {held_out}, as at {where}. {remedy} "
                f"If two hospitals reuse an id, make the ids distinct."
            )
    if isinstance(store := first.store, FileStore):
        twice = np.isin(store.files(second.rows), store.files(first.rows))
        if twice.any():
            raise InputError(f"{second.where(int(twice.argmax()))} is in both {seen} and {held_out}. {remedy}")
