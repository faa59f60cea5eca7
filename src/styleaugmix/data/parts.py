"""The parts that a table is split into, and what to tell the user about them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import listing
from .split_names import SPLITS
from .table import Table

_MOST_CLASSES, _MOST_DOMAINS = 12, 20


class Parts(dict[str, Table]):
    """Tables by the name of their part: `train`, and those of `id_val`, `val` and `test` that there are."""

    def __init__(
        self,
        tables: Mapping[str, Table] | None = None,
        notes: Iterable[str] = (),
        copies: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(tables or {})
        self.notes = list(notes)
        self.copies = dict(copies or {})

    def count_copies(self, part: str, rows: int) -> None:
        if rows:
            self.copies[part] = self.copies.get(part, 0) + rows

    def summary(self) -> "DataSummary":
        """What was understood of the data."""
        counts = {}
        for name in (name for name in SPLITS if name in self):
            part = self[name]
            domains, labels = (_names_and_codes(part, role) for role in ("domain", "label"))
            tally = np.unique(domains[1] * len(labels[0]) + labels[1], return_counts=True)
            for code, rows in zip(*(numbers.tolist() for numbers in tally), strict=True):
                counts[name, domains[0][code // len(labels[0])], labels[0][code % len(labels[0])]] = rows
        reading = self["train"].reading
        return DataSummary(dict(reading.used), reading.ignored, counts, dict(self.copies), tuple(self.notes))


@dataclass(frozen=True)
class DataSummary:
    """What a job understood of its data. `print` it to see a table.

    Attributes:
        used: For each role, such as `label`, where it came from.
        ignored: The columns that play no role.
        counts: The number of rows for each part, hospital and class. What the data does not say is "".
        copies: For a part, how many rows were left out of it because the same image is held out.
        notes: Whatever else the user should know.
    """

    used: dict[str, str]
    ignored: tuple[str, ...]
    counts: dict[tuple[str, str, str], int]
    copies: dict[str, int]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        lines = [f"{role}: {origin}" for role, origin in self.used.items()]
        if self.ignored:
            lines.append(f"ignored columns: {listing(self.ignored, 40)}")
        lines += ["", *_aligned(self._table()), ""]
        lines += [
            f"Left out of {part}: {rows:,} {'copy' if rows == 1 else 'copies'} of held-out images."
            for part, rows in self.copies.items()
        ]
        return "\n".join([*lines, *self.notes]).strip()

    def _table(self) -> list[list[str]]:
        classes = list(dict.fromkeys(label for _, _, label in self.counts))[:_MOST_CLASSES]
        rows: dict[str, dict[str, Counter[str]]] = {}
        for (part, domain, label), count in self.counts.items():
            shown = rows.setdefault(part, {})
            name = domain if domain in shown or len(shown) < _MOST_DOMAINS else "(others)"
            shown.setdefault(name, Counter())[label] += count
        return [["part", "hospital", *(label or "(no label)" for label in classes), "all"]] + [
            [part, domain or "-", *(f"{tally[label]:,}" for label in classes), f"{tally.total():,}"]
            for part, domains in rows.items()
            for domain, tally in domains.items()
        ]


def _names_and_codes(table: Table, role: str) -> tuple[Sequence[str], np.ndarray]:
    codes = table.columns[role].codes if role in table.columns else np.full(len(table), -1)
    return ("", *table.values(role)), codes.astype(np.int64) + 1


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join((cell.ljust if n < 2 else cell.rjust)(widths[n]) for n, cell in enumerate(row)) for row in rows]
