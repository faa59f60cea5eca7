"""The words that name a split, in a cell, a folder's name or a file's."""

import re
from collections.abc import Collection, Iterable

from .columns import squashed, words_in

SPLITS = ("train", "id_val", "val", "test")
"""From the part that a model learns most from to the one that it learns nothing from."""

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    "idval": "id_val",
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout", "unseen"), "test"),
}
_FILLER = "(?:data|sets?|splits?|subset|images|imgs?|patches|tiles|slides|files|cohort)*"
_WORD = re.compile(f"{_FILLER}({'|'.join(_WORDS)}){_FILLER}")
_TWO_WORDS = re.compile(r"\b(id (?=val\b)|(?:hold|held) (?=out))")

MAY_NAME_A_SPLIT = "(?i)train|val|dev|test|hold|held|unseen"
"""A quick first sieve for `split_named`."""


def split_named(name: str) -> str | None:
    """The one split that a name such as `Training set` or `external_test` speaks of."""
    words = _TWO_WORDS.sub(lambda match: match[0].strip(), " ".join(words_in(name))).split()
    splits = {_WORDS[match[1]] for word in words if (match := _WORD.fullmatch(word))}
    return splits.pop() if len(splits) == 1 and not {"no", "non", "not"} & set(words) else None


def is_plain_split(name: str) -> bool:
    """Whether a name says nothing but a split. `test_001` may well be a slide."""
    return bool(_WORD.fullmatch(squashed(name)))


def suggest_splits(names: Collection[str]) -> bool:
    """Whether these names, of sibling folders or the values of a column, seem to set some rows apart from others."""
    splits = set(map(split_named, names))
    held_out = any(is_plain_split(name) and split_named(name) != "train" for name in names)
    return len(splits) > 1 and (held_out or ("train" in splits and len(splits - {None}) > 1))


def most_held_out(names: Iterable[str]) -> str | None:
    """The split of a path with these parts. Where they disagree, it is the one that cannot leak."""
    return max(filter(None, map(split_named, names)), key=SPLITS.index, default=None)
