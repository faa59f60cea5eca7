"""`demo` and `compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..data.columns import Columns
from ..models.settings import ClassifierSettings
from ..study.comparison_settings import ComparisonSettings
from .classifiers import Labels
from .options import Data, Device, LogWith, OutFolder, Translator, with_settings
from .output import print_table

if TYPE_CHECKING:
    from ..study.results import Comparison


def demo(
    out: OutFolder = Path("demo"),
    steps: Annotated[int, Option(min=1, help="Steps for each run.")] = 500,
    device: Device = None,
) -> None:
    """Train with and without StyleAugMix on a synthetic sample."""
    from ..study.demo import NOTE, run_demo

    comparison = run_demo(out, steps, device)
    print(f"{NOTE}\nThe preview is {out / 'preview.png'}. Below, test is the unseen hospital.")
    _print_comparison(comparison)


@with_settings(ComparisonSettings, ClassifierSettings, columns=Columns, without=["method", "strength"])
def compare(
    data: Data,
    out: OutFolder,
    methods: Annotated[str | None, Option(help="Names, separated by commas. Default: the protocol's.")] = None,
    labels: Labels = None,
    translator: Translator = None,
    device: Device = None,
    log_with: LogWith = None,
    **options: Any,
) -> None:
    """Compare methods over seeds, like the paper's Table 1."""
    from ..runtime.hardware import Hardware
    from ..study import comparison

    result = comparison.compare(
        data, out, methods=methods, labels=labels, translator=translator, device=device, log_with=log_with, **options
    )
    if Hardware(device).is_main:
        _print_comparison(result)


def _print_comparison(comparison: "Comparison") -> None:
    from ..study.comparison_report import REPORT_FILE, mean_and_spread

    rows = (
        [comparison.title(m), *(mean_and_spread(comparison.by_seed(m, s)) for s in comparison.splits)]
        for m in comparison.methods
    )
    print_table(["balanced accuracy", *comparison.splits], rows)
    for method, reason in comparison.skipped.items():
        print(f"Left out {method}. {reason}")
    print(f"The report is {comparison.folder / REPORT_FILE}")
