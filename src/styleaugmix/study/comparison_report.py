"""The page that a comparison ends with."""

import numpy as np
import torch
from matplotlib.figure import Figure

from ..data.batches import Batches
from ..models.metrics import METRICS
from ..training.classifier.methods import METHODS
from ..training.classifier.trainer import augmented
from ..translator.translator import Translator
from .pages import write_page
from .results import Comparison

REPORT_FILE = "report.html"
_SAMPLES = 8


def mean_and_spread(scores: np.ndarray) -> str:
    """Percent, as "mean (standard deviation)"."""
    if np.isnan(scores).any():
        return "n/a"
    return f"{100 * scores.mean():.1f}" + (f" ({100 * scores.std(ddof=1):.1f})" if len(scores) > 1 else "")


def write_report(comparison: Comparison, translators: dict[str, Translator | None], note: str) -> None:
    methods = comparison.methods
    reference = "styleaugmix" if "styleaugmix" in methods else methods[-1]
    train = next(iter(comparison.folds.values()))["train"]
    originals = Batches(train, comparison.first_run(reference).description.settings.size)[train.spread(_SAMPLES)]
    write_page(
        comparison.folder / REPORT_FILE,
        "comparison.html",
        comparison=comparison,
        note=note,
        metrics=METRICS,
        summaries={name: METHODS[name].summary for name in methods},
        mean_and_spread=mean_and_spread,
        reference=reference,
        differences={name: comparison.difference(reference, name) for name in methods if name != reference},
        figure=_figure(comparison),
        originals=originals.permute(0, 2, 3, 1).numpy(),
        samples={name: _samples(comparison, name, originals, translators[name]) for name in methods},
    )


def _samples(comparison: Comparison, method: str, images: torch.Tensor, translator: Translator | None) -> np.ndarray:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        views = augmented(images, comparison.first_run(method).description.settings, translator and translator.cpu())
    return views[: len(images)].permute(0, 2, 3, 1).numpy()


def _figure(comparison: Comparison) -> Figure:
    methods, splits = comparison.methods, comparison.splits
    figure = Figure((9, 1.2 + 0.4 * len(methods)), layout="constrained")
    for axes, split in zip(
        figure.subplots(1, len(splits), sharex=True, sharey=True, squeeze=False)[0], splits, strict=True
    ):
        for row, method in enumerate(methods):
            scores = 100 * comparison.by_seed(method, split)
            colour = "#8e2f8e" if method.startswith("styleaugmix") else "#556"
            axes.plot(scores, [row] * len(scores), "o", color=colour, alpha=0.45)
            axes.plot(scores.mean(), row, "|", color=colour, markersize=18, markeredgewidth=2)
        axes.set(title=split, xlabel="balanced accuracy (%)", ylim=(len(methods) - 0.5, -0.5))
        axes.set_yticks(range(len(methods)), [comparison.title(method) for method in methods])
        axes.grid(axis="x", alpha=0.3)
    return figure
