"""The page that a comparison ends with."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ..training.classifier.planning import Plan
from ..training.methods import METHODS, STYLEAUGMIX
from .pages import write_page
from .results import Comparison

REPORT_FILE = "report.html"
PART_TITLES = {"id_val": "Training hospitals", "val": "Validation set", "test": "Test set"}


def mean_and_spread(scores: np.ndarray) -> str:
    """Percent, as "mean (standard deviation)"."""
    if np.isnan(scores).any():
        return "n/a"
    return f"{100 * scores.mean():.1f}" + (f" ({100 * scores.std(ddof=1):.1f})" if len(scores) > 1 else "")


def write_report(comparison: Comparison, plans: Mapping[str, Plan], note: str) -> None:
    """`plans` has one for each method of this call. An earlier call's methods get no pictures."""
    methods = comparison.methods
    reference = STYLEAUGMIX.name if STYLEAUGMIX.name in methods else methods[-1]
    first = next(iter(plans.values()))
    originals = first.pictures()
    unseen = {"test": "Unseen hospital"} if None not in comparison.folds else {}
    write_page(
        comparison.folder / REPORT_FILE,
        "comparison.html",
        comparison=comparison,
        note=note,
        parts=PART_TITLES | unseen,
        summaries={name: METHODS[name].summary if name in METHODS else "Your own transform" for name in methods},
        mean_and_spread=mean_and_spread,
        sensitivity_and_specificity=sensitivity_and_specificity,
        reference=reference,
        differences={name: comparison.difference(reference, name) for name in methods if name != reference},
        figures=_figures(comparison, PART_TITLES | unseen),
        rows=first.rows,
        originals=originals,
        samples={
            name: plans[name].pictures(comparison.first_run(name).description) for name in methods if name in plans
        },
    )


def sensitivity_and_specificity(confusion: np.ndarray) -> list[tuple[str, str]]:
    """For each class against the rest, in percent."""
    right, present, called = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    others = confusion.sum() - present

    def percent(part: float, whole: float) -> str:
        return f"{100 * part / whole:.1f}" if whole > 1e-9 else "n/a"

    return list(zip(map(percent, right, present), map(percent, others - (called - right), others), strict=True))


def _figures(comparison: Comparison, parts: Mapping[str, str]) -> dict[str, Figure]:
    """One for each part, on one scale, so that a narrow screen can stack them."""
    methods, figures, first = comparison.methods, {}, None
    for split in reversed(comparison.splits):
        figure = figures[parts[split]] = Figure((5, 1.2 + 0.4 * len(methods)), layout="constrained")
        axes = figure.add_subplot(sharex=first)
        first = first or axes
        for row, method in enumerate(methods):
            scores = 100 * comparison.by_seed(method, split)
            colour = "#8e2f8e" if comparison.first_run(method).description.translator_preset else "#556"
            axes.plot(scores, [row] * len(scores), "o", color=colour, alpha=0.45)
            axes.plot(scores.mean(), row, "|", color=colour, markersize=18, markeredgewidth=2)
        axes.set(title=parts[split], xlabel="balanced accuracy (%)", ylim=(len(methods) - 0.5, -0.5))
        axes.set_yticks(range(len(methods)), [comparison.title(method) for method in methods])
        axes.grid(axis="x", alpha=0.3)
    return figures
