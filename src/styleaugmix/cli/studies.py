"""`demo` and `compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..data.columns import Columns
from ..models.settings import ClassifierSettings
from .options import Data, OutFolder, Scheduler, Translator, with_settings
from .output import print_table

if TYPE_CHECKING:
    from ..study.results import Comparison


def demo(out: OutFolder = Path("demo"), steps: Annotated[int, Option(min=1, help="Steps for each run.")] = 500) -> None:
    """Train with and without StyleAugMix on a synthetic sample."""
    from ..study.demo import NOTE, run_demo

    comparison = run_demo(out, steps)
    print(f"{NOTE}\nThe preview is {out / 'preview.png'}. Below, test is the unseen hospital.")
    _print_comparison(comparison)


@with_settings(ClassifierSettings, columns=Columns, without=["method", "seed", "strength"])
def compare(
    data: Data,
    out: OutFolder,
    methods: Annotated[
        str | None, Option(help="Names, separated by commas. Default: six that suit the protocol.")
    ] = None,
    seeds: Annotated[int | None, Option(help="Runs for each method. Default: 3, or 10 under wilds.")] = None,
    each_domain: Annotated[
        bool, Option("--each-domain", help="Hold out each domain, even if there is a test split.")
    ] = False,
    tune: Annotated[int, Option(help="Trials of random search for each method.")] = 0,
    translator: Translator = None,
    workers: Annotated[int, Option(help="Runs at once, in local processes.")] = 1,
    scheduler: Scheduler = None,
    **options: Any,
) -> None:
    """Compare methods over seeds, like the paper's Table 1."""
    from ..runtime.hardware import Hardware
    from ..study import comparison

    result = comparison.compare(
        data, out, methods=methods, seeds=seeds, each_domain=each_domain,
        tune=tune, translator=translator, workers=workers, scheduler=scheduler, **options,
    )  # fmt: skip
    if Hardware().is_main:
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
