"""Random search, with the same trials for every method."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..runtime.loop import Diverged
from ..training.classifier.fitting import Plan
from .comparison_settings import ComparisonSettings
from .running import run_all

_RATE_FACTOR = 4.0


def tuned[Key](plans: Mapping[Key, Plan], settings: ComparisonSettings) -> dict[Key, Plan]:
    """Each plan with the settings of its trial that validated best. A trial that diverged is simply not chosen."""
    trials = {
        (key, number): replace(_trial(plan, number), folder=plan.folder / f"trial-{number}")
        for key, plan in plans.items()
        for number in range(settings.tune)
    }
    scores = {key: run.description.validation_score for key, run in run_all(trials, settings, (Diverged,)).items()}

    def best_trial(key: Key) -> int:
        return max(range(settings.tune), key=lambda number: scores.get((key, number), -1), default=0)

    return {key: _trial(plan, best_trial(key)) for key, plan in plans.items()}


def _trial(plan: Plan, number: int) -> Plan:
    """Trial 0 is the method's default. The others draw its learning rate and its strength, log-uniformly."""
    if number == 0:
        return plan
    settings, (low, high) = plan.settings, plan.method.search
    rate, strength = np.random.default_rng(number).random(2).tolist()
    drawn = replace(
        settings,
        learning_rate=float(f"{settings.learning_rate * _RATE_FACTOR ** (2 * rate - 1):.3g}"),
        strength=float(f"{low * (high / low) ** strength:.3g}") if plan.method.changes_colour else settings.strength,
    )
    return replace(plan, settings=drawn)
