"""The finished runs of a comparison, and the figures drawn from them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.splits import HELD_OUT
from ..data.table import Table
from ..models.labels import class_numbers
from ..models.metrics import all_metrics
from ..training.classifier.training import Run
from .differences import Difference, PairedSet, paired_difference


class RunKey(NamedTuple):
    holdout: str | None
    method: str
    seed: int


@dataclass(frozen=True)
class Comparison:
    folder: Path
    folds: dict[str | None, dict[str, Table]]
    """The parts of the data, for each held-out domain, or under None for a fixed split."""
    runs: dict[RunKey, Run]
    skipped: dict[str, str]
    """Why each method that could not run on this data was left out."""
    tuning_trials: int = 0

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(key.method for key in self.runs))

    @property
    def seeds(self) -> list[int]:
        return sorted({key.seed for key in self.runs})

    @property
    def splits(self) -> list[str]:
        return [split for split in HELD_OUT if all(split in parts for parts in self.folds.values())]

    def title(self, method: str) -> str:
        """The method with its translator's preset, since only `paper` is the paper's."""
        preset = self.first_run(method).description.translator_preset
        return f"{method} ({preset})" if preset else method

    def first_run(self, method: str) -> Run:
        return next(run for key, run in self.runs.items() if key.method == method)

    def by_seed(self, method: str, split: str, metric: str = "balanced_accuracy") -> np.ndarray:
        """A score in 0 to 1 for each seed, averaged over the held-out domains."""
        scores = [[self.runs[RunKey(f, method, seed)].scores[split][metric] for f in self.folds] for seed in self.seeds]
        return np.mean(scores, 1)

    def worst_domain(self, method: str) -> tuple[str, float] | None:
        """The domain of the last split with the lowest balanced accuracy, averaged over seeds."""
        scores = defaultdict(list)
        for row in self.rows:
            if row["method"] == method and row["split"] == self.splits[-1] and row["domain"]:
                scores[row["domain"]].append(row["balanced_accuracy"])
        return min(
            ((name, float(np.mean(values))) for name, values in scores.items()), key=lambda x: x[1], default=None
        )

    def difference(self, method: str, other: str) -> Difference:
        """How much higher the balanced accuracy of `method` is than that of `other`, on the last split."""
        split, sets = self.splits[-1], []
        for fold, parts in self.folds.items():
            part = parts[split]
            labels = class_numbers(part, self.runs[RunKey(fold, method, self.seeds[0])].description.classes)
            first, second = (
                np.array(
                    [
                        self.runs[RunKey(fold, name, seed)].probabilities[split].argmax(1) == labels
                        for seed in self.seeds
                    ],
                    float,
                )
                for name in (method, other)
            )
            sets.append(
                PairedSet(labels, first - second, part.columns[self.unit].codes if self.unit != "image" else None)
            )
        return paired_difference(sets)

    @cached_property
    def unit(self) -> str:
        """What intervals resample: slides or patients where every row has one, else images."""
        parts = [parts[self.splits[-1]] for parts in self.folds.values()]
        known = (
            r for r in ("slide", "patient") if all(r in p.columns and p.columns[r].codes.min() >= 0 for p in parts)
        )
        return next(known, "image")

    @cached_property
    def rows(self) -> list[dict]:
        """The rows of results.csv: for each run and split, one for the whole and one for each domain."""
        return [row for key, run in self.runs.items() for row in self._rows_of(key, run)]

    def _rows_of(self, key: RunKey, run: Run) -> Iterator[dict]:
        settings = run.description.settings
        for split, probabilities in run.probabilities.items():
            part = self.folds[key.holdout][split]
            labels = class_numbers(part, run.description.classes)
            masks = {"": np.ones(len(part), bool)} | {
                d: part.columns["domain"].equals(d) for d in part.values("domain")
            }
            for domain, mask in masks.items():
                yield {
                    **key._asdict(),
                    "translator_preset": run.description.translator_preset,
                    "split": split,
                    "domain": domain,
                    "images": int(mask.sum()),
                    **{name: round(value, 6) for name, value in all_metrics(labels[mask], probabilities[mask]).items()},
                    **{name: getattr(settings, name) for name in ("steps", "learning_rate", "strength", "consistency")},
                }
