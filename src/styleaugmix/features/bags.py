"""A table whose rows are slides, each a bag of its tiles' features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import xxhash

from ..core.errors import InputError
from ..data.table import Table
from ..runtime.progress import progress
from .description import FeatureDescription
from .files import FeatureFile

# Blank tiles recur in unrelated slides, but never make up this share of one.
_MOST_SHARED = 0.2


@dataclass(frozen=True)
class BagStore:
    files: Sequence[FeatureFile]
    notes: tuple[str, ...] = ()
    """What was left out while the files were matched with their labels."""

    def __len__(self) -> int:
        return len(self.files)

    def name(self, row: int) -> str:
        return self.files[row].path.name

    def where(self, row: int) -> str:
        return str(self.files[row].path)


@dataclass(frozen=True, eq=False)
class Bags(Table):
    """It is split and checked for leaks as a table of images is. Its store is a `BagStore`."""

    @property
    def notes(self) -> tuple[str, ...]:
        return cast(BagStore, self.store).notes

    @property
    def files(self) -> list[FeatureFile]:
        return [cast(BagStore, self.store).files[row] for row in self.rows]

    @property
    def description(self) -> FeatureDescription:
        """That of the first file to state the tiles' extent. All of them agree."""
        descriptions = [file.description for file in self.files]
        return next((each for each in descriptions if each.tile_um), descriptions[0])

    def surveyed(self) -> "Bags":
        if self.digests is not None:
            return self
        digests = np.empty(len(self), np.uint64)
        with progress("Checking features", len(self)) as update:
            for row, file in enumerate(self.files):
                digests[row] = file.content.digest
                update(row + 1)
        return replace(self, digests=digests)

    def fingerprint(self) -> str:
        checksums = b"".join(file.content.checksum for file in self.files)
        return xxhash.xxh3_128_hexdigest(super().fingerprint().encode() + checksums)


def as_bags(table: Table) -> Bags:
    """For the parts that bags were split into."""
    assert isinstance(table, Bags)
    return table


def check_tiles_apart(seen: Bags, held_out: Bags, names: tuple[str, str]) -> None:
    """Refuse a held-out slide that is, wholly or in part, another slide under a new name."""
    sketches = [file.content.sketch for file in seen.surveyed().files]
    known = np.unique(np.concatenate(sketches))
    for file in held_out.surveyed().files:
        sketch = file.content.sketch
        shared = sketch[known[np.searchsorted(known, sketch) % len(known)] == sketch]
        if len(shared) > _MOST_SHARED * len(sketch):
            twin = seen.where(int(np.argmax([np.isin(each, shared).sum() for each in sketches])))
            raise InputError(
                f"The same tiles are in both {names[0]} and {names[1]}, which is a leak: {file.path} has the same "
                f"content as {twin}, wholly or in part. Remove one of them."
            )
