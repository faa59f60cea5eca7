"""The one table that every source becomes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..core.errors import InputError
from .decoding import decode
from .stores import Store
from .values import Category

ROLES = ("label", "domain", "patient", "slide", "split", "mpp", "stain")


@dataclass(frozen=True, eq=False)
class Table:
    """Images, read when they are needed, and what is known about each."""

    store: Store
    rows: np.ndarray
    """Where each image is in the store."""
    columns: Mapping[str, Category]
    """Only the roles that the source has."""

    @classmethod
    def of(cls, store: Store, texts: Mapping[str, pa.ChunkedArray]) -> "Table":
        columns = {role: Category.of(texts[role], role) for role in ROLES if role in texts}
        return cls(store, np.arange(len(store)), {role: c for role, c in columns.items() if c.names})

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> "Table":
        """The rows picked by a mask or by positions."""
        return Table(self.store, self.rows[rows], {role: c[rows] for role, c in self.columns.items()})

    def with_column(self, role: str, column: Category) -> "Table":
        return replace(self, columns={**self.columns, role: column})

    def values(self, role: str) -> tuple[str, ...]:
        """The distinct values of a column, or none if the table lacks it."""
        return self.columns[role].names if role in self.columns else ()

    def complete(self, role: str, purpose: str) -> Category:
        """A column that must have a value in every row."""
        if role not in self.columns:
            raise InputError(
                f"The data has no {role} column, which {purpose} needs. Name it with --{role}-column or, "
                "for folders of images, name the levels with --folders."
            )
        column = self.columns[role]
        if len(empty := np.flatnonzero(column.codes < 0)):
            raise InputError(f"{self.where(empty[0])} has no {role}. Fill it in, or remove the row.")
        return column

    def name(self, row: int) -> str:
        return self.store.name(self.rows[row])

    def where(self, row: int) -> str:
        """The row, as a message should name it."""
        return self.store.where(self.rows[row])

    def image(self, row: int) -> np.ndarray:
        """One image as uint8 RGB, HWC."""
        return decode(self.store.read(self.rows[row]), lambda: self.where(row))

    def spread(self, most: int) -> np.ndarray:
        """The positions of up to `most` evenly spaced rows."""
        return np.linspace(0, len(self) - 1, min(most, len(self))).astype(int)

    def fingerprint(self) -> str:
        """Tells this data from other data, wherever its folder is: every column, and a sample of the images."""
        checksum = hashlib.sha256(self.rows.tobytes())
        for role, column in sorted(self.columns.items()):
            checksum.update(repr((role, column.names)).encode() + column.codes.tobytes())
        for row in self.spread(16):
            checksum.update(self.store.read(self.rows[row]))
        return checksum.hexdigest()
