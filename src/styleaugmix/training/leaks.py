"""A translator or an encoder must not have learned from the data that a result calls unseen."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..data.splits import are_strays
from ..data.table import Table
from ..data.values import name_key, slide_key
from ..translator.description import Description

IDENTIFYING_ROLES = ("domain", "slide", "patient")
# A description stays within its limit of size. The smallest digests are a random sample, which still finds a leak.
_MOST_DIGESTS = 4_000_000


class Learned(NamedTuple):
    """What a model learned from, in the fields of a translator's `Description`."""

    learned_from: Mapping[str, Sequence[str]]
    learned_images: bytes = b""


def check_never_seen(model: Learned | Description, held_out: Table, train: Table, what: str = "translator") -> None:
    """Refuse a model that learned from a hospital, slide, patient or more than a stray image of `held_out`.

    A hospital that also has rows in `train` is not unseen, so only its slides, patients and images count.
    """
    remedy = f"Train the {what} without it (`--holdout`), or choose another."
    for role in IDENTIFYING_ROLES:
        key = slide_key if role == "slide" else name_key
        learned = set(map(key, model.learned_from.get(role, ()))) - set(map(key, train.values(role)))
        if leaked := [name for name in held_out.values(role) if key(name) in learned]:
            raise InputError(f"The {what} learned from the held-out {role} {leaked[0]!r}. {remedy}")
    if model.learned_images:
        digests = held_out.content()
        rows = np.flatnonzero(np.isin(digests, _digests_in(model)))
        if not are_strays(count := len(np.unique(digests[rows])), len(np.unique(digests))):
            raise InputError(
                f"The {what} learned from {count:,} held-out images, such as {held_out.where(rows[0])}. {remedy}"
            )


def learned_images(table: Table, parent: Learned | Description | None = None) -> bytes:
    """`Description.learned_images` for a model of `table` that starts from `parent`."""
    digests = np.union1d(table.content(), _digests_in(parent)) if parent else np.unique(table.content())
    return digests[:_MOST_DIGESTS].astype("<u8").tobytes()


def _digests_in(model: Learned | Description) -> np.ndarray:
    return np.frombuffer(model.learned_images, "<u8", len(model.learned_images) // 8)
