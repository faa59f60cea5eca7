"""Paired differences in balanced accuracy, with intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

_RESAMPLES = 500


@dataclass(frozen=True)
class PairedSet:
    """Two methods' results on one test set."""

    labels: np.ndarray
    gains: np.ndarray
    """For each seed and image: 1 where only the first method is right, -1 where only the second is, else 0."""
    slides: np.ndarray | None = None


@dataclass(frozen=True)
class Difference:
    """A paired difference between two methods' scores.

    Attributes:
        mean: The first method's score less the second's.
        margin: Half the width of the 95% interval. Infinite where there is only one slide to resample.
        seeds: How many pairs of runs it rests on.
    """

    mean: float
    margin: float
    seeds: int

    @property
    def within_noise(self) -> bool:
        """Whether the interval holds 0."""
        return abs(self.mean) <= self.margin


def paired_difference(sets: Sequence[PairedSet]) -> Difference:
    """The mean over test sets and seeds. Its interval covers the choice of slides (or images) and of seeds."""
    by_seed = np.mean([[_balanced(s.labels, gains, np.ones(len(gains))) for gains in s.gains] for s in sets], 0)
    rng = np.random.default_rng(0)
    parts = []  # each a variance and its degrees of freedom
    for s in sets:
        units = np.arange(len(s.labels)) if s.slides is None else np.unique(s.slides, return_inverse=True)[1]
        count, gains = int(units.max()) + 1, s.gains.mean(0)
        if count < 2:
            return Difference(float(by_seed.mean()), math.inf, len(by_seed))
        draws = (np.bincount(rng.integers(count, size=count), minlength=count)[units] for _ in range(_RESAMPLES))
        variance = np.var([_balanced(s.labels, gains, weights) for weights in draws]) * count / (count - 1)
        parts.append((variance / len(sets) ** 2, count - 1))
    if len(by_seed) > 1:
        parts.append((by_seed.var(ddof=1) / len(by_seed), len(by_seed) - 1))
    total = sum(variance for variance, _ in parts)
    # Welch and Satterthwaite's degrees of freedom widen the interval when slides or seeds are few.
    freedom = total**2 / sum(variance**2 / degrees for variance, degrees in parts) if total > 1e-20 else 1
    return Difference(float(by_seed.mean()), float(stats.t.ppf(0.975, freedom) * math.sqrt(total)), len(by_seed))


def _balanced(labels: np.ndarray, gains: np.ndarray, weights: np.ndarray) -> float:
    totals = np.bincount(labels, weights)
    return float((np.bincount(labels, weights * gains)[totals > 0] / totals[totals > 0]).mean())
