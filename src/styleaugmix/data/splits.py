"""Which rows train, which select a model, and which are held out."""

import os
from itertools import combinations

import numpy as np

from ..core.errors import InputError, listing
from .columns import NO_COLUMN
from .identities import IDENTITIES, distinct_ids, linked_groups
from .parts import Parts
from .split_names import SPLITS
from .stores import FileStore
from .table import Table

HELD_OUT: tuple[str, ...] = SPLITS[1:]
_CARVED_SHARE, _MOST_CARVED = 0.1, 0.6
_FEW_COPIES, _FEW_COPIES_SHARE, _MOST_COPIES_SHARE = 5, 0.01, 0.15

Masks = dict[str, np.ndarray]


def checked_parts(table: Table, holdout: object = None) -> Parts:
    """The parts that a classifier trains on, is chosen by and is tested on, with no leak between them.

    Where the data has no validation part, one is carved from `train`. Rows may be images, or slides that have digests.
    """
    table.check_settled("label")
    masks = _masks(table, holdout)
    table[masks["train"]].complete("label", "training")  # before any image is read
    return with_validation(_apart(table, masks))


def split_table(table: Table, holdout: object = None, check_leaks: bool = True) -> Parts:
    """The non-empty parts among `train`, `id_val`, `val` and `test`. A held-out domain is all of `test`.

    Without `check_leaks`, no image is read.
    """
    masks = _masks(table, holdout)
    return _apart(table, masks) if check_leaks else Parts({name: table[mask] for name, mask in masks.items()})


def with_validation(parts: Parts) -> Parts:
    """Where there is no validation part, carve one from `train` that shares no patient, slide or image with it."""
    parts = Parts(parts, notes=parts.notes, copies=parts.copies)
    train = parts["train"] = parts["train"].surveyed()
    classes = train.complete("label", "training").names
    if "val" not in parts and "id_val" not in parts:
        carved = _carved(train)
        copies = ~carved & np.isin(train.content(), train.content()[carved])
        parts.count_copies("train", int(copies.sum()))
        parts.update(train=train[~carved & ~copies], id_val=train[carved])
        parts.notes.append(
            "id_val is set aside from the training rows, and shares no patient, slide or image with them."
        )
        remedy = "Add slides or patients, or mark some rows of each class as id_val in a split column."
        cause = "since all their rows are of one slide or patient"
    else:
        remedy, cause = "Mark rows of each class as validation.", "as the data marks it"
    chooser = parts["val" if "val" in parts else "id_val"]
    present = chooser.complete("label", "training").positions_in(classes)
    if absent := [name for code, name in enumerate(classes) if code not in present]:
        problem = f"The validation part has no rows of {listing(map(repr, absent))}, {cause}"
        if len(chooser.values("label")) < 2 <= len(classes):
            raise InputError(f"{problem}, and one class cannot choose a model. {remedy}")
        parts.notes.append(f"{problem}, so that has no say in the choice of model.")
    return parts


def are_strays(copies: int, distinct: int) -> bool:
    """Whether so many of a held-out part's `distinct` images may occur elsewhere by chance, as blank tiles do."""
    return copies <= max(1, min(max(_FEW_COPIES, _FEW_COPIES_SHARE * distinct), _MOST_COPIES_SHARE * distinct))


def _masks(table: Table, holdout: object) -> Masks:
    table.check_settled("split", "domain", *IDENTITIES)
    masks = {"train": np.ones(len(table), bool)}
    ignore = f"ignore the split with --split-column {NO_COLUMN}"
    if "split" in table.columns:
        split = table.columns["split"]
        for name in ("", *split.names):
            if name not in SPLITS and (rows := split.equals(name) if name else split.codes < 0).any():
                problem = f"has the split {name!r}" if name else "has no split"
                raise InputError(
                    f"{table.where(int(rows.argmax()))} {problem}, by {table.reading.used.get('split', 'its column')}. "
                    f"Call it train, id_val, val or test, or {ignore}."
                )
        masks = {name: split.equals(name) for name in SPLITS}
    if holdout is not None:
        domain = table.complete("domain", "--holdout")
        if domain.code_of(holdout) is None:
            raise InputError(f"There is no domain {str(holdout)!r}. The known ones are {listing(domain.names, 50)}.")
        held = domain.equals(holdout)
        masks = {name: mask & ~held for name, mask in masks.items()} | {"test": held}
    if not masks["train"].any():
        raise InputError(f"No rows are left to train on. Check the split and --holdout, or {ignore}.")
    return {name: mask for name, mask in masks.items() if mask.any()}


def _apart(table: Table, masks: Masks) -> Parts:
    parts = Parts()
    # Rows marked id_val may share slides with train, as in WILDS.
    pairs = list(combinations(masks, 2))
    for role in (role for role in IDENTITIES if role in table.columns):
        _check_ids_apart(table, role, masks, [pair for pair in pairs if "id_val" not in pair or "test" in pair], parts)
    used = np.any(list(masks.values()), 0)
    if not used.all():
        parts.notes.append(f"{(~used).sum():,} rows marked test are not used, since the held-out domain is the test.")
    table, masks = table[used].surveyed(), {name: mask[used] for name, mask in masks.items()}
    for seen, held_out in reversed(pairs):
        copies = _stray_copies(table, masks, seen, held_out)
        parts.count_copies(seen, int(copies.sum()))
        masks[seen] &= ~copies
    if not masks["train"].any():
        raise InputError("Every training image is also held out. Add other images.")
    parts.update({name: table[mask] for name, mask in masks.items() if mask.any()})
    if "val" in parts and "id_val" not in parts and _is_familiar(parts["val"], parts["train"]):
        parts["id_val"] = parts.pop("val")
    return parts


def _check_ids_apart(table: Table, role: str, masks: Masks, pairs: list[tuple[str, str]], parts: Parts) -> None:
    ids = distinct_ids(table, role)
    if reused := len(set(table.values(role)) - set(ids.names)):
        parts.notes.append(
            f"{reused:,} {role} ids occur at several hospitals, and count as a different {role} at each."
        )
    if empty := int((ids.codes < 0).sum()):
        parts.notes.append(f"{empty:,} rows have no {role}, so they cannot be kept apart by {role}.")
    for seen, held_out in pairs:
        shared = masks[held_out] & (ids.codes >= 0) & np.isin(ids.codes, ids.codes[masks[seen]])
        if shared.any():
            row = int(shared.argmax())
            raise InputError(
                f"The {role} {ids.names[ids.codes[row]]!r} is in both {seen} and {held_out}, as at {table.where(row)}. "
                f"{_remedy(held_out)} If each hospital numbers its own {role}s, add --local-ids."
            )


def _stray_copies(table: Table, masks: Masks, seen: str, held_out: str) -> np.ndarray:
    """The rows of `seen` whose content is also in `held_out`, provided that they are few, as blank tiles are."""
    digests = table.content()
    distinct = np.unique(digests[masks[held_out]])
    copies = masks[seen] & np.isin(digests, distinct)
    originals = np.flatnonzero(masks[held_out] & np.isin(digests, digests[copies]))
    count = len(np.unique(digests[copies]))
    if not are_strays(count, len(distinct)):
        first = int(originals[0])
        twin = int((copies & (digests == digests[first])).argmax())
        raise InputError(
            f"{count:,} images are in both {seen} and {held_out}, which is a leak: {table.where(first)} has "
            f"the same content as {table.where(twin)}. Remove the copies from one side."
        )
    if isinstance(store := table.store, FileStore):  # one file that is listed twice is a mistake, and no stray
        files = set(map(os.path.realpath, store.files(table.rows[copies])))
        for row, file in zip(originals.tolist(), store.files(table.rows[originals]), strict=True):
            if os.path.realpath(file) in files:
                raise InputError(f"{table.where(row)} is in both {seen} and {held_out}, which is a leak. List it once.")
    return copies


def _carved(train: Table) -> np.ndarray:
    labels, groups = train.columns["label"].codes, linked_groups(train)
    sizes = np.bincount(groups)
    order, ends = np.argsort(groups, kind="stable"), np.cumsum(sizes)
    totals = np.bincount(labels)
    taken = np.zeros_like(totals)
    chosen = np.zeros(len(sizes), bool)
    # The second round is for a class whose slides are all large. It may take any that leave each class some rows.
    for wanted, most in ((_CARVED_SHARE * totals, _MOST_CARVED * totals), (1, totals - 1)):
        for group in np.random.default_rng(0).permutation(len(sizes)):  # the same for every seed, so that runs compare
            if not (short := taken < wanted).any():
                break
            counts = np.bincount(labels[order[ends[group] - sizes[group] : ends[group]]], minlength=len(totals))
            if not chosen[group] and short[counts > 0].any() and (taken + counts <= most).all():
                taken += counts
                chosen[group] = True
    if not chosen.any():
        raise InputError(
            "There are too few slides or patients to set one aside for validation, as when a class lies on one "
            "slide. Add more, or mark some rows as id_val in a split column."
        )
    return chosen[groups]


def _is_familiar(part: Table, train: Table) -> bool:
    return bool(part.values("domain")) and set(part.values("domain")) <= set(train.values("domain"))


def _remedy(held_out: str) -> str:
    return "Move all its rows to one side" + (", or call that split id_val." if held_out == "val" else ".")
