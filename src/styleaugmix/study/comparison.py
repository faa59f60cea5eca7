"""Methods by seeds: the paper's Table 1, on any data."""

import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import Error, InputError, JobError
from ..core.seeds import derive_seed
from ..core.settings import stated
from ..data.columns import Columns
from ..data.sources.reading import Data, read_table
from ..data.table import Table
from ..models.settings import ClassifierSettings
from ..runtime.csv_files import write_csv
from ..runtime.executor import run_tasks
from ..runtime.hardware import Hardware
from ..runtime.loop import Diverged
from ..runtime.progress import console
from ..training.classifier.methods import METHODS, method_named
from ..training.classifier.settings import resolve_settings
from ..training.classifier.training import (
    Run,
    TranslatorSource,
    choose_translator,
    fit,
    prepare_parts,
    train_source_translator,
)
from ..translator.translator import Translator
from .comparison_report import write_report
from .results import Comparison, RunKey
from .tuning import trial_settings

Key = TypeVar("Key")

DEFAULT_METHODS = {
    "standard": ("erm", "randaugment", "he-jitter", "he-jitter-unit", "grayscale", "colour-stats", "styleaugmix"),
    "wilds": ("erm", "fish", "randaugment", "he-jitter", "styleaugmix-source", "styleaugmix"),
}
# A Dask worker runs tasks in threads, which would share PyTorch's random generator.
_ONE_RUN_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class _Task:
    parts: dict[str, Table]
    folder: Path
    settings: ClassifierSettings
    translator: Translator | None


def compare(
    data: Data,
    out: str | os.PathLike[str],
    *,
    methods: str | Sequence[str] | None = None,
    seeds: int | None = None,
    holdout: str | None = None,
    each_domain: bool = False,
    tune: int = 0,
    translator: TranslatorSource = None,
    columns: Columns | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    note: str = "",
    **options: Any,
) -> Comparison:
    """Train every method with every seed, skipping finished runs, and write results.csv and report.html.

    The test set is `holdout`, or else the data's own test split, or else each domain in turn. `tune` gives
    every method that many trials on the validation data. `options` go to every run, as in `train_classifier`.
    `note` is shown at the top of the report.
    """
    out, table, hardware = Path(out).absolute(), read_table(data, columns), Hardware()
    options = stated(options)
    wilds = options.get("protocol") == "wilds"
    seeds = seeds if seeds is not None else 10 if wilds else 3
    if seeds < 1 or tune < 0:
        raise InputError("--seeds must be at least 1, and --tune at least 0.")
    if hardware.processes > 1 and (scheduler or workers > 1):
        raise InputError("Use `accelerate launch`, or --workers and --scheduler, but not both.")
    names = _method_names(methods or DEFAULT_METHODS["wilds" if wilds else "standard"])
    folds = {fold: prepare_parts(table, fold) for fold in _holdouts(table, holdout, each_domain)}
    skipped = {}
    if "fish" in names and len(names) > 1 and any(len(parts["train"].values("domain")) < 2 for parts in folds.values()):
        skipped["fish"] = "FISH needs at least two training domains, and this data has fewer."
        names.remove("fish")

    # Every mistake is found here, before anything trains.
    given = Translator.load(translator)
    plans = {}
    for fold, parts in folds.items():
        for name in names:
            settings = resolve_settings(options | {"method": name, "holdout": fold}, parts["train"])
            folder = out / "runs" / _folder_name(fold) / name
            plans[fold, name] = _Task(parts, folder, settings, choose_translator(settings, given, parts))

    # Methods and seeds are not among the fixed settings, so a rerun may add more.
    job = {
        **options,
        "holdouts": list(folds),
        "tune": tune,
        "data": table.fingerprint(),
        "translator": given.description.checksum,
    }
    with hardware.job(out, "compare", job):
        for place, plan in plans.items():
            if METHODS[plan.settings.method].translator == "source":  # one translator serves every seed
                own = train_source_translator(plan.parts["train"], plan.folder / "translator", plan.settings)
                plans[place] = replace(plan, translator=own)
        trials = {
            (place, n): replace(plan, folder=plan.folder / f"trial-{n}", settings=trial_settings(plan.settings, n))
            for place, plan in plans.items()
            for n in range(tune)
        }
        tried = _run_all(trials, workers, scheduler)
        tasks = {}
        for place, plan in plans.items():
            # A trial that diverged is simply not chosen.
            scores = {
                n: run.description.validation_score for n in range(tune) if isinstance(run := tried[place, n], Run)
            }
            _raise_failures(
                {key: run for key, run in tried.items() if key[0] == place and not isinstance(run, Diverged)}
            )
            best = trial_settings(plan.settings, max(scores, key=scores.__getitem__, default=0))
            for seed in range(seeds):
                tasks[RunKey(*place, seed)] = replace(
                    plan, folder=plan.folder / f"seed-{seed}", settings=replace(best, seed=seed)
                )
        comparison = Comparison(out, folds, _raise_failures(_run_all(tasks, workers, scheduler)), skipped, tune)
        if hardware.is_main:
            write_csv(out / "results.csv", list(comparison.rows[0]), (list(row.values()) for row in comparison.rows))
            if wilds:
                _write_wilds_predictions(comparison)
            write_report(comparison, {name: plan.translator for (_, name), plan in reversed(plans.items())}, note)
    return comparison


def _method_names(methods: str | Sequence[str]) -> list[str]:
    names = [name.strip() for name in methods.split(",")] if isinstance(methods, str) else methods
    return [name for name in dict.fromkeys(names) if method_named(name)]


def _holdouts(table: Table, holdout: str | None, each_domain: bool) -> Sequence[str | None]:
    domains = table.values("domain")
    if each_domain and (holdout is not None or len(domains) < 2):
        raise InputError("--each-domain needs two or more domains, and no --holdout.")
    if holdout is not None:
        return [str(holdout)]
    return domains if each_domain or (len(domains) > 1 and "test" not in table.values("split")) else [None]


def _folder_name(holdout: str | None) -> str:
    if holdout is None:
        return "fixed-split"
    safe = re.sub(r"[^\w-]", "_", holdout)[:40]
    return f"without-{safe}" if safe == holdout else f"without-{safe}-{derive_seed(holdout) % 2**24:06x}"


def _run(task: _Task) -> Run:
    with _ONE_RUN_AT_A_TIME:
        return fit(task.parts, task.folder, task.settings, task.translator)


def _run_all(tasks: dict[Key, _Task], workers: int, scheduler: str | None) -> dict[Key, Run | Error]:
    outcomes = {}
    for task, outcome in run_tasks(_run, list(tasks.values()), workers, scheduler):
        outcomes[task.folder] = outcome
        state = "failed" if isinstance(outcome, Error) else "done"
        console.print(f"{len(outcomes)}/{len(tasks)} {'/'.join(task.folder.parts[-3:])} {state}")
    return {key: outcomes[task.folder] for key, task in tasks.items()}


def _raise_failures(outcomes: dict[Key, Run | Error]) -> dict[Key, Run]:
    if failures := [outcome for outcome in outcomes.values() if isinstance(outcome, Error)]:
        raise JobError(
            f"{len(failures)} of {len(outcomes)} runs failed; the others are kept. {failures[0]}"
        ) from failures[0]
    return outcomes  # type: ignore[return-value]


def _write_wilds_predictions(comparison: Comparison) -> None:
    """The files that WILDS' `evaluate.py` reads: one label to a line, in the order of metadata.csv."""
    colon = "-" if os.name == "nt" else ":"  # which Windows forbids in a name
    for key, run in comparison.runs.items():
        for split, probabilities in run.probabilities.items() if key.holdout is None else ():
            name = f"camelyon17_split:{split}_seed:{key.seed}_epoch:best_pred.csv".replace(":", colon)
            rows = ([run.description.classes[number]] for number in probabilities.argmax(1))
            write_csv(comparison.folder / "wilds" / key.method / name, None, rows)
