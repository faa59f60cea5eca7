"""The finished runs of a comparison, and the figures drawn from them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.splits import HELD_OUT
from ..data.table import Table
from ..models.labels import class_numbers
from ..models.metrics import all_metrics, confusion_matrix
from ..training.classifier.runs import Run
from .differences import Difference, PairedSet, paired_difference


class RunKey(NamedTuple):
    """Names one run of a comparison.

    Attributes:
        holdout: The hospital that it held out, or None for the data's own split.
        method: Its method's name.
        seed: Its seed.
    """

    holdout: str | None
    method: str
    seed: int


@dataclass(frozen=True)
class Comparison:
    """The runs of a comparison, earlier ones in the same folder included. Scores are in 0 to 1.

    Attributes:
        folder: Where it is saved.
        folds: The parts of the data, for each held-out hospital, or under None for a fixed split.
        runs: Each run.
        skipped: Why each method that could not run on this data was left out.
        tuning_trials: How many trials each method had.
    """

    folder: Path
    folds: Mapping[str | None, Mapping[str, Table]]
    runs: dict[RunKey, Run]
    skipped: dict[str, str]
    tuning_trials: int = 0

    @property
    def methods(self) -> list[str]:
        """The names of the methods that ran."""
        return list(dict.fromkeys(key.method for key in self.runs))

    @property
    def seeds(self) -> list[int]:
        """The seeds that any method ran with."""
        return sorted({key.seed for key in self.runs})

    @property
    def splits(self) -> list[str]:
        """The scored parts that every fold has, ending with the one that is furthest from training."""
        return [split for split in HELD_OUT if all(split in parts for parts in self.folds.values())]

    def seeds_of(self, method: str) -> list[int]:
        """The seeds that `method` ran with."""
        return sorted({key.seed for key in self.runs if key.method == method})

    def title(self, method: str) -> str:
        """`method` with its translator's preset, since only `paper` is the paper's."""
        preset = self.first_run(method).description.translator_preset
        return f"{method} ({preset})" if preset else method

    def first_run(self, method: str) -> Run:
        """One run of `method`."""
        return next(run for key, run in self.runs.items() if key.method == method)

    def by_seed(self, method: str, split: str, metric: str = "balanced_accuracy") -> np.ndarray:
        """A score for each seed, averaged over the held-out hospitals.

        Args:
            method: One of `methods`.
            split: One of `splits`.
            metric: `accuracy`, `balanced_accuracy` or `auroc`.
        """
        runs = [[self.runs[RunKey(fold, method, seed)] for fold in self.folds] for seed in self.seeds_of(method)]
        return np.mean([[run.scores[split][metric] for run in row] for row in runs], 1)

    def worst_domain(self, method: str) -> tuple[str, float] | None:
        """The hospital of the last split where `method` has its lowest balanced accuracy, and that score."""
        scores = defaultdict(list)
        for row in self.rows:
            if row["method"] == method and row["split"] == self.splits[-1] and row["domain"]:
                scores[row["domain"]].append(row["balanced_accuracy"])
        means = {name: float(np.mean(values)) for name, values in scores.items()}
        return min(means.items(), key=lambda item: item[1], default=None)

    def confusions(self, method: str) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """For each hospital of the last split, the classes and how often `method` called each one each, over seeds.

        Rows are true classes. Data without hospitals has one entry, named by an empty text.
        """
        split, result = self.splits[-1], {}
        for fold, parts in self.folds.items():
            runs = [self.runs[RunKey(fold, method, seed)] for seed in self.seeds_of(method)]
            classes = runs[0].description.classes
            labels = class_numbers(parts[split], classes)
            for domain, rows in (_domain_masks(parts[split]) or {"": np.ones(len(labels), bool)}).items():
                counts = [confusion_matrix(labels[rows], run.probabilities[split][rows]) for run in runs]
                result[domain] = classes, np.mean(counts, 0)
        return result

    def difference(self, method: str, other: str) -> Difference:
        """How much higher the balanced accuracy of `method` is than that of `other`, on the last split."""
        return paired_difference(self.paired(method, other))

    def paired(self, method: str, other: str) -> list[PairedSet]:
        """For each fold's last split, the answers of `method` and of `other`, with the seeds that they share."""
        split, seeds = self.splits[-1], (self.seeds_of(method), self.seeds_of(other))
        pairs = [(seed, seed) for seed in seeds[0] if seed in seeds[1]] or list(zip(*seeds, strict=False))
        sets = []
        for fold, parts in self.folds.items():
            runs = [(self.runs[RunKey(fold, method, one)], self.runs[RunKey(fold, other, two)]) for one, two in pairs]
            labels = class_numbers(parts[split], runs[0][0].description.classes)
            right = np.array([[run.probabilities[split].argmax(1) == labels for run in pair] for pair in runs], float)
            units = None if self.unit == "image" else parts[split].columns[self.unit].codes
            sets.append(PairedSet(labels, right[:, 0] - right[:, 1], units))
        return sets

    @cached_property
    def unit(self) -> str:
        """What intervals resample: slides or patients where every row has one, else images."""
        parts = [parts[self.splits[-1]] for parts in self.folds.values()]
        for role in ("slide", "patient"):
            if all(role in part.columns and part.columns[role].codes.min() >= 0 for part in parts):
                return role
        return "image"

    @cached_property
    def rows(self) -> list[dict]:
        """The rows of results.csv: for each run and split, one for the whole and one for each hospital."""
        return [row for key, run in self.runs.items() for row in self._rows_of(key, run)]

    def _rows_of(self, key: RunKey, run: Run) -> Iterator[dict]:
        settings = run.description.settings
        for split, probabilities in run.probabilities.items():
            part = self.folds[key.holdout][split]
            labels = class_numbers(part, run.description.classes)
            for domain, mask in ({"": np.ones(len(part), bool)} | _domain_masks(part)).items():
                yield {
                    **key._asdict(),
                    "translator_preset": run.description.translator_preset,
                    "split": split,
                    "domain": domain,
                    "images": int(mask.sum()),
                    **{name: round(value, 6) for name, value in all_metrics(labels[mask], probabilities[mask]).items()},
                    **{name: getattr(settings, name) for name in ("steps", "learning_rate", "strength", "consistency")},
                }


def _domain_masks(part: Table) -> dict[str, np.ndarray]:
    return {domain: part.columns["domain"].equals(domain) for domain in part.values("domain")}
