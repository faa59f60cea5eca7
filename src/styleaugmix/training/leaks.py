"""A translator or an encoder must not have learned from the data that a result calls unseen."""

import numpy as np

from ..core.errors import InputError
from ..data.learned import Learned
from ..data.splits import are_strays
from ..data.table import Table
from ..data.values import name_key, slide_key
from ..translator.description import Description

IDENTIFYING_ROLES = ("domain", "slide", "patient")
# A description stays within its limit of size. The smallest digests are a random sample, which still finds a leak.
_MOST_DIGESTS = 4_000_000


def check_never_seen(learned: Learned, held_out: Table, train: Table, what: str = "translator") -> None:
    """Refuse a model that learned from a hospital, slide, patient or more than a stray image of `held_out`.

    A hospital that also has rows in `train` is not unseen, so only its slides, patients and images count.
    """
    for role in IDENTIFYING_ROLES:
        key = slide_key if role == "slide" else name_key
        names = set(map(key, learned.learned_from.get(role, ()))) - set(map(key, train.values(role)))
        if leaked := [name for name in held_out.values(role) if key(name) in names]:
            raise leak(what, f"the held-out {role} {leaked[0]!r}")
    if not (learned.ids or learned.learned_images):
        return
    held_out = held_out.surveyed()
    marks, digests = learned.seen.marks(held_out), held_out.content()
    copies = marks == "image"
    if not are_strays(count := len(np.unique(digests[copies])), len(np.unique(digests))):
        raise leak(what, f"{count:,} held-out images, such as {held_out.where(int(copies.argmax()))}")
    if len(rows := np.flatnonzero(~copies & (marks != ""))):
        raise leak(what, f"the held-out {marks[rows[0]]} of {held_out.where(rows[0])}")


def leak(what: str, source: str) -> InputError:
    command = "tune-encoder" if what == "encoder" else "train-translator"
    return InputError(
        f"The {what} learned from {source}. Make one without it (`{command} --holdout`), or choose another {what}."
    )


def learned_images(table: Table, parent: Description | None = None) -> bytes:
    """`Description.learned_images` for a translator of `table` that starts from `parent`."""
    earlier = Learned(learned_images=parent.learned_images if parent else b"")
    return earlier.with_images(np.union1d(table.content(), earlier.seen.digests)[:_MOST_DIGESTS]).learned_images
