"""What a model learned from, so that scores on those rows are never taken for scores on new ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from ..core.files import damaged, file_digest, write_bytes
from ..core.records import Format
from .identities import IDENTITIES, UNIQUE_ANYWHERE
from .table import Table
from .values import name_key, slide_key

SEEN_FILE, _DIGESTS_FILE = "seen.json", "seen.bin"


@dataclass(frozen=True)
class _Record:
    ids: dict[str, dict[str, tuple[int, ...]]]
    """For `patient` and `slide`, by hospital, digests of the ids, which keeps them out of plain sight."""
    local_ids: bool
    checksum: str
    """Of the images' digests, which lie beside the record as sorted little-endian uint64."""


_FORMAT = Format("seen", _Record)


@dataclass(frozen=True, eq=False)
class Seen:
    """The images, slides and patients that a model was trained on."""

    digests: np.ndarray
    ids: Mapping[str, Mapping[str, tuple[int, ...]]]
    local_ids: bool

    @classmethod
    def of(cls, train: Table) -> "Seen":
        ids: dict[str, dict[str, set[int]]] = {}
        for role in (role for role in IDENTITIES if role in train.columns):
            for domain, name in _pairs(train, role)[0]:
                if name is not None:
                    ids.setdefault(role, {}).setdefault(domain, set()).add(name)
        listed = {role: {domain: tuple(sorted(names)) for domain, names in by.items()} for role, by in ids.items()}
        return cls(np.unique(train.content()), listed, train.reading.columns.local_ids)

    def save(self, folder: Path) -> None:
        write_bytes(folder / _DIGESTS_FILE, self.digests.astype("<u8").tobytes())
        ids = {role: dict(by_domain) for role, by_domain in self.ids.items()}
        _FORMAT.write(folder / SEEN_FILE, _Record(ids, self.local_ids, _checksum(folder)))

    @classmethod
    def load(cls, folder: Path) -> "Seen | None":
        """None for a run that kept no such record."""
        if not (folder / SEEN_FILE).exists():
            return None
        record = _FORMAT.read(folder / SEEN_FILE)
        if not (folder / _DIGESTS_FILE).is_file() or _checksum(folder) != record.checksum:
            raise damaged(folder / _DIGESTS_FILE, f"it does not match {SEEN_FILE}")
        return cls(np.fromfile(folder / _DIGESTS_FILE, "<u8"), record.ids, record.local_ids)

    def marks(self, table: Table) -> np.ndarray:
        """For each row, the closest way in which it was trained on: `image`, `slide`, `patient`, or "" for none."""
        marks = np.full(len(table), "", "U7")
        for role in (role for role in IDENTITIES if role in table.columns):
            by_domain = {domain: set(names) for domain, names in self.ids.get(role, {}).items()}
            anywhere = set().union(*by_domain.values())
            unplaced = by_domain.get("", set())
            travels = role == "patient" and not self.local_ids
            pairs, rows = _pairs(table, role)
            known = [
                name in anywhere if travels or not domain else name in by_domain.get(domain, ()) or name in unplaced
                for domain, name in pairs
            ]
            marks[np.array(known)[rows]] = role
        marks[np.isin(table.content(), self.digests)] = "image"
        return marks


def _pairs(table: Table, role: str) -> tuple[list[tuple[str, int | None]], np.ndarray]:
    """The distinct pairs of a hospital and an id's digest, and which of them each row has."""
    ids = table.columns[role]
    domains = ("", *map(name_key, table.values("domain")))
    places = table.columns["domain"].codes + 1 if "domain" in table.columns else 0
    places = np.where(
        np.array([*(bool(UNIQUE_ANYWHERE.match(name)) for name in ids.names), False])[ids.codes], 0, places
    )
    codes, rows = np.unique(ids.codes.astype(np.int64) * len(domains) + places, return_inverse=True)
    digests = [*(xxhash.xxh3_64_intdigest(slide_key(name).encode()) for name in ids.names), None]
    return [(domains[code % len(domains)], digests[code // len(domains)]) for code in codes.tolist()], rows


def _checksum(folder: Path) -> str:
    return f"{file_digest(folder / _DIGESTS_FILE):016x}"
