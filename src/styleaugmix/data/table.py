"""The one table that every source becomes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import xxhash

from ..core.errors import InputError
from .columns import Reading
from .decoding import naming, pixels_of
from .stores import Store
from .survey import survey
from .values import Category, confusable, numbers_in

ROLES = ("label", "domain", "patient", "slide", "split", "stain")


@dataclass(frozen=True, eq=False)
class Table:
    """Images, read when they are needed, and what is known about each. `read_table` makes one.

    It may be pickled, and used from threads and from forked or spawned workers.
    """

    store: Store
    rows: np.ndarray
    """Where each image is in the store."""
    columns: Mapping[str, Category]
    """The columns of names, such as `label` and `domain`, that the source has."""
    numbers: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Those of `mpp`, `x` and `y` that the source has, as floats, with NaN for an empty cell."""
    reading: Reading = field(default_factory=Reading)
    """How the source was understood."""
    digests: np.ndarray | None = None
    """Once `surveyed`, a uint64 for each row, which rows with the same content share."""
    sizes: np.ndarray | None = None
    """Once `surveyed`, each image's height and width."""

    @classmethod
    def of(cls, store: Store, texts: Mapping[str, pa.ChunkedArray], reading: Reading | None = None) -> "Table":
        """A table of all of a store's rows, from each role's cells as they were typed."""
        columns = {role: Category.of(texts[role], role) for role in ROLES if role in texts}
        columns = {role: column for role, column in columns.items() if column.names}
        reading, numbers = reading or Reading(), _numbers(store, texts)
        if "label" in columns and (pair := confusable(columns["label"].names)):
            labels = columns.pop("label")
            rare, usual = sorted(pair, key=lambda name: labels.equals(name).sum())
            where = store.where(int(labels.equals(rare).argmax()))
            doubt = f"{where} has the label {rare!r}, and others have {usual!r}, which may be one class."
            doubt += " Spell each class one way."
            reading = replace(reading, doubts={**reading.doubts, "label": doubt})
        kept = {"image", *columns, *numbers}
        used = {
            role: origin if role in kept else f"none, as {origin} holds nothing usable"
            for role, origin in reading.used.items()
        }
        return cls(store, np.arange(len(store)), columns, numbers, replace(reading, used=used))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> "Table":
        """The rows picked by a mask or by positions."""
        return replace(
            self,
            rows=self.rows[rows],
            columns={role: column[rows] for role, column in self.columns.items()},
            numbers={role: column[rows] for role, column in self.numbers.items()},
            digests=None if self.digests is None else self.digests[rows],
            sizes=None if self.sizes is None else self.sizes[rows],
        )

    def with_column(self, role: str, column: Category) -> "Table":
        """The same rows, with `column` in that role."""
        return replace(self, columns={**self.columns, role: column})

    def values(self, role: str) -> tuple[str, ...]:
        """The distinct values of a column, or none if the table lacks it."""
        return self.columns[role].names if role in self.columns else ()

    def check_settled(self, *roles: str) -> None:
        """Stop if the source could be read in two ways for one of these roles."""
        for role in roles:
            if role in self.reading.doubts and role not in self.columns:
                raise InputError(self.reading.doubts[role])

    def complete(self, role: str, purpose: str) -> Category:
        """A column that must have a value in every row, for the sake of `purpose`."""
        self.check_settled(role)
        if role not in self.columns:
            raise InputError(
                f"The data has no {role} column, which {purpose} needs. Name it with --{role}-column or, "
                "for folders of images, name the levels with --folders."
            )
        column = self.columns[role]
        if len(empty := np.flatnonzero(column.codes < 0)):
            others = f", nor have {len(empty) - 1:,} more rows" if len(empty) > 1 else ""
            raise InputError(f"{self.where(empty[0])} has no {role}{others}. Fill it in, or remove the row.")
        return column

    def name(self, row: int) -> str:
        """What the source calls a row's image."""
        return self.store.name(self.rows[row])

    def where(self, row: int) -> str:
        """The row, as a message should name it."""
        return self.store.where(self.rows[row])

    def image(self, row: int) -> np.ndarray:
        """One row's image as uint8 RGB, HWC."""
        with naming(lambda: self.where(row)):
            return pixels_of(self.store.read(self.rows[row]))

    def spread(self, most: int) -> np.ndarray:
        """The positions of up to `most` evenly spaced rows."""
        return np.linspace(0, len(self) - 1, min(most, len(self))).astype(int)

    def surveyed(self) -> "Table":
        """The same table with `digests` and `sizes`, or an error that names every image that cannot be used."""
        if self.digests is not None:
            return self
        findings = survey(self.store, self.rows)
        return replace(self, digests=findings["digest"].copy(), sizes=findings["size"].copy())

    def content(self) -> np.ndarray:
        """Each row's digest. Keep a `surveyed` table, rather than ask one that is not more than once."""
        digests = self.surveyed().digests
        assert digests is not None
        return digests

    def fingerprint(self) -> str:
        """Tells this data from other data, wherever its folder is: every image and every column, in order."""
        checksum = xxhash.xxh3_128(self.content().tobytes())
        for role, column in sorted(self.columns.items()):
            checksum.update(repr((role, column.names)).encode() + column.codes.tobytes())
        for role, numbers in sorted(self.numbers.items()):
            checksum.update(role.encode() + numbers.tobytes())
        return checksum.hexdigest()


def _numbers(store: Store, texts: Mapping[str, pa.ChunkedArray]) -> dict[str, np.ndarray]:
    numbers = {}
    if "mpp" in texts:
        spacings, unreadable = numbers_in(texts["mpp"])
        if len(bad := np.flatnonzero(unreadable | (spacings <= 0))):
            raise InputError(
                f"{store.where(bad[0])} has the mpp {texts['mpp'][int(bad[0])].as_py()!r}. Give microns per pixel, "
                "or leave the cell empty."
            )
        numbers["mpp"] = spacings
    if "x" in texts and "y" in texts:
        (x, odd_x), (y, odd_y) = (numbers_in(texts[axis], large=True) for axis in "xy")
        if not (odd_x | odd_y).any():  # or they are no position
            numbers |= {"x": x, "y": y}
    return {role: column for role, column in numbers.items() if not np.isnan(column).all()}
