"""One spelling for each value of a column, however it was typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .split_names import split_named

_NO_VALUE = re.compile(
    r"(?i)<na>|n\.?/?a\.?|nan|null|\\n|\?+|\.+|[-\u2013\u2014]+|#n/a|#(div/0|value|ref|name|num|null)[!?]"
)
_NUMBER = re.compile(r"(?i)'?([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,2})?) ?(?:[uμ]m(?:/px|/pixel)?|mpp|px)?")
_IN_THREES = re.compile(r"0|-?[1-9]\d{0,2}([,. ']\d{3})*")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\ufeff]")
_SLIDE_ENDING = re.compile(
    r"(?<=.)(\.ome)?\.(svs|tiff?|ndpi|mrxs|scn|vm[su]|bif|svslide|czi|dcm|qptiff|btf|tf8|h5|pt)$"
)
_TRUTHS = {
    **dict.fromkeys(("1", "true", "yes", "y", "pos", "positive"), True),
    **dict.fromkeys(("0", "false", "no", "n", "neg", "negative"), False),
}


@dataclass(frozen=True)
class Category:
    """A column of names. Row i has `names[codes[i]]`, or nothing where its code is -1."""

    codes: np.ndarray
    names: tuple[str, ...]

    @classmethod
    def of(cls, texts: pa.ChunkedArray, role: str = "") -> "Category":
        """Group cells that differ only in case, spacing or a trailing `.0`, under their commonest spelling."""
        spellings, indices = distinct_cells(texts)
        spellings = _meant(spellings, role)
        counts: Counter[str] = Counter()
        for spelling, count in zip(spellings, np.bincount(indices).tolist(), strict=True):
            counts[spelling] += count
        key_of = {text: (slide_key if role == "slide" else name_key)(text) for text in counts}
        chosen = {key_of[text]: text for text in sorted(counts, key=lambda t: (counts[t], t)) if text}
        keys = sorted(chosen, key=_natural_order)
        position = {key: code for code, key in enumerate(keys)}
        recode = np.array([position.get(key_of[text], -1) for text in spellings], np.int32)
        return cls(recode[indices], tuple(chosen[key] for key in keys))

    def __getitem__(self, rows: np.ndarray) -> "Category":
        """The same column for some rows, with only the names that they use."""
        codes = self.codes[rows]
        used = np.unique(codes[codes >= 0])
        recode = np.full(len(self.names) + 1, -1, np.int32)
        recode[used] = np.arange(len(used))
        return Category(recode[codes], tuple(self.names[code] for code in used))

    def code_of(self, name: object) -> int | None:
        key = name_key(name)
        return next((code for code, known in enumerate(self.names) if name_key(known) == key), None)

    def equals(self, name: object) -> np.ndarray:
        code = self.code_of(name)
        return np.zeros(len(self.codes), bool) if code is None else self.codes == code

    def positions_in(self, names: Sequence[str]) -> np.ndarray:
        """Where each row's name stands in `names`, or -1."""
        position = {name_key(name): number for number, name in enumerate(names)}
        return np.array([*(position.get(name_key(name), -1) for name in self.names), -1])[self.codes]

    def texts(self) -> list[str]:
        names = (*self.names, "")
        return [names[code] for code in self.codes.tolist()]


def numbers_in(texts: pa.ChunkedArray, large: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each cell as a float, or NaN, and which cells hold something other than a number or nothing.

    A comma is a decimal one, unless the numbers may be `large` and the whole column is written in groups of three.
    """
    spellings, indices = distinct_cells(texts)
    if large and _has_thousands([text for text in spellings if text]):
        spellings = [re.sub(r"[,. ']", "", text) for text in spellings]
    matches = [_NUMBER.fullmatch(text) for text in spellings]
    numbers = np.array([float(match[1].replace(",", ".")) if match else np.nan for match in matches])
    filled = np.array([bool(text) and not _NO_VALUE.fullmatch(text) for text in spellings], bool)
    return numbers[indices], (filled & np.isnan(numbers))[indices]


def _has_thousands(spellings: list[str]) -> bool:
    always_one_point = all(text.count(".") == 1 for text in spellings)  # which is three decimals
    return all(map(_IN_THREES.fullmatch, spellings)) and not always_one_point


def distinct_cells(texts: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """A column's spellings, tidied, and which of them each row has."""
    encoded = pc.dictionary_encode(texts.cast(pa.large_string()).fill_null("").combine_chunks())
    return [tidy(text) for text in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()


def tidy(text: str) -> str:
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).split())
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]0", text)) else text


def name_key(name: object) -> str:
    """What two spellings of one name have in common."""
    text = tidy(str(name)).casefold()
    return text.removesuffix(".") or text


def slide_key(name: object) -> str:
    """What `slide2` and `Slide2.tif` have in common."""
    return _SLIDE_ENDING.sub("", name_key(name))


def truth_of(text: str) -> bool | None:
    """Whether a cell says yes or no, if it says either."""
    return _TRUTHS.get(name_key(text))


def confusable(labels: Sequence[str]) -> tuple[str, str] | None:
    """Two labels that may well be one class, such as `1` and `True`, or `non-tumor` and `non tumour`."""
    first_with: dict[object, str] = {}
    for label in labels:
        key = re.sub(r"(?<=[a-z])[ _-]+(?=[a-z])|(?<=[a-z])[ _]+(?=\d)|^0+(?=\d+$)", "", name_key(label))
        key = key.replace("tumour", "tumor")
        if (other := first_with.setdefault(_TRUTHS.get(key, key), label)) != label:
            return other, label
    return None


def _meant(spellings: list[str], role: str) -> list[str]:
    """Splits by their own names, and the many ways to write "no value" as nothing."""
    real = {"-"} if any(text.startswith("+") for text in spellings) else set()
    if role != "label":
        real |= {"NA", "na", "Na"}  # a TCGA site has that code
    spellings = ["" if text not in real and _NO_VALUE.fullmatch(text) else text for text in spellings]
    return [split_named(text) or text for text in spellings] if role == "split" else spellings


def _natural_order(key: str) -> tuple[int, int, str]:
    return (0, int(key), key) if re.fullmatch(r"-?\d{1,18}", key) else (1, 0, key)
