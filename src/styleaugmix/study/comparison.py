"""Methods by seeds: the paper's Table 1, on any data."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Unpack

from ..augment.guest import TranslatorSource
from ..core.errors import InputError
from ..core.files import Location
from ..core.settings import lists_settings, make_settings, stated
from ..data.columns import Columns
from ..data.parts import Parts
from ..data.sources.reading import Data
from ..models.settings import ClassifierSettings
from ..runtime.hardware import Hardware
from ..runtime.progress import console
from ..training.classifier.image_plan import train_source_translator
from ..training.classifier.kinds import read_labelled
from ..training.classifier.planning import Plan
from ..training.classifier.protocols import protocol_named
from ..training.classifier.runs import PROBABILITIES_FILE, Run, read_run
from ..training.classifier.settings import asked_settings
from ..training.methods import Method, method_named
from ..training.own_methods import Transform, name_of
from ..translator.translator import Translator
from .comparison_report import write_report
from .comparison_settings import ComparisonOptions, ComparisonSettings
from .folds import fold_folder, holdouts
from .result_files import write_evaluator_files, write_results
from .results import Comparison, RunKey
from .running import run_all
from .tuning import tuned

Methods = str | Transform | Sequence[str | Transform] | Mapping[str, str | Transform | None]
Folds = Mapping[str | None, Parts]
Plans = dict[tuple[str | None, str], Plan]


@lists_settings(ComparisonSettings, ClassifierSettings, without=["method"])
def compare(
    data: Data,
    out: Location,
    *,
    labels: Location | None = None,
    methods: Methods | None = None,
    translator: TranslatorSource = None,
    columns: Columns | None = None,
    device: str | None = None,
    log_with: str | None = None,
    **options: Unpack[ComparisonOptions],
) -> Comparison:
    """Train every method with every seed, and write results.csv and report.html.

    The test set is `holdout`, or else the data's own test split, or else each hospital in turn. A rerun may add
    methods and seeds, and keeps the earlier ones.

    Args:
        data: Labelled images, in any form that `read_table` takes. Or, for a slide-level model, the .h5 features
            that `embed`, TRIDENT, CLAM or STAMP wrote, as a folder or as files.
        out: The folder to write.
        labels: For features, a table with a row for each slide: its label, and its hospital and patient if known.
        methods: Methods' names, and your own transforms; a dict gives those names. A transform is one of
            albumentations, or takes and returns a uint8 tensor of 1x3xHxW. Default: the protocol's.
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        columns: The names of columns and folder levels that have no usual name.
        device: Where to train, such as `cpu` or `cuda:1`. Default: a CUDA GPU, or the CPU.
        log_with: `tensorboard` or `wandb`, to send the curves there too.
        **options: The fields of `ComparisonSettings`, and those of `ClassifierSettings` for every run.

    Returns:
        Every run in the folder, and the figures drawn from them.

    Example:
        result = compare("patches.csv", "comparison", methods=["styleaugmix", albumentations.HEStain()])
        print(result.difference("styleaugmix", "HEStain"))
    """
    out, hardware = Path(out).absolute(), Hardware(device)
    settings, run_options, first_seed = _sorted_options(options, hardware)
    asked = asked_settings(run_options)
    protocol = protocol_named(asked.protocol)
    seeds = range(first_seed, first_seed + (settings.seeds or protocol.seeds))

    kind, table, inputs = read_labelled(data, labels, columns, asked.holdout)
    restainer = None if translator is None else Translator.load(translator)
    folds = {fold: kind.split(table, fold) for fold in holdouts(table, asked.holdout, settings.each_domain)}
    chosen, skipped = _suited(kind, _methods_of(kind, methods, folds) if methods else kind.compared(protocol), folds)
    plans: Plans = {}
    for fold, parts in folds.items():
        for method in chosen:
            folder = fold_folder(out, fold) / method.name
            plan = kind.of(parts, folder, method, restainer, run_options | {"holdout": fold})
            plans[fold, method.name] = replace(plan, device=device, log_with=log_with)
    kind.check_models(list(folds.values()), asked)

    if hardware.is_main:
        console.print(f"{next(iter(plans.values())).parts.summary()}\n")

    # Methods and seeds are not among the fixed settings, so a rerun may add more.
    job = {
        **{name: value for name, value in run_options.items() if name != "holdout"},
        "holdouts": list(folds),
        "tune": settings.tune,
        "data": [part.fingerprint() for part in next(iter(folds.values())).values()],
        "translator": restainer and restainer.description.checksum,  # each run also checks the shipped one
    }
    with hardware.job(out, "compare", job, inputs=inputs, scraps=["runs/*/seed-*/translator/*"]):
        plans = tuned(_with_source_translators(plans), settings)
        runs = run_all(_for_each_seed(plans, seeds), settings)
        comparison = Comparison(out, folds, runs | _earlier_runs(out, folds, runs), skipped, settings.tune)
        if hardware.is_main:
            write_results(comparison)
            if protocol.writes_evaluator_files:
                write_evaluator_files(comparison)
            write_report(comparison, {name: plan for (_, name), plan in reversed(plans.items())}, settings.note)
    return comparison


def _sorted_options(options: Mapping[str, Any], hardware: Hardware) -> tuple[ComparisonSettings, dict[str, Any], int]:
    """The comparison's own settings, the options for every run, and the first seed."""
    given = stated(options)
    own = {field.name: given.pop(field.name, None) for field in fields(ComparisonSettings)}
    settings = make_settings(ComparisonSettings, own)
    if "method" in given:
        raise InputError("A comparison takes `methods`, and not `method`.")
    if hardware.processes > 1 and (settings.scheduler or settings.workers > 1):
        raise InputError("Use `accelerate launch`, or --workers and --scheduler, but not both.")
    first_seed = asked_settings(given).seed
    return settings, {name: value for name, value in given.items() if name != "seed"}, first_seed


def _methods_of(kind: type[Plan], methods: Methods, folds: Folds) -> list[Method]:
    if isinstance(methods, Mapping):
        named = [(name, name if method is None else method) for name, method in methods.items()]
    else:
        listed = methods.split(",") if isinstance(methods, str) else [methods] if callable(methods) else methods
        named = [(each if isinstance(each, str) else name_of(each), each) for each in dict.fromkeys(listed)]
    train = next(iter(folds.values()))["train"]
    chosen = [
        method_named(method.strip()) if isinstance(method, str) else kind.own_method(name, method, train)
        for name, method in named
    ]
    if len({method.name.casefold() for method in chosen}) < len(set(chosen)):
        raise InputError("Two transforms have one name. Name them in a dict, as in methods={'mine': transform}.")
    return list(dict.fromkeys(chosen))


def _suited(kind: type[Plan], methods: Sequence[Method], folds: Folds) -> tuple[Sequence[Method], dict[str, str]]:
    """The methods that can run on every fold, and why each other cannot. If none can, planning says why."""
    reasons = {
        method.name: reason
        for method in methods
        for parts in folds.values()
        if (reason := kind.why_unsuited(method, parts["train"]))
    }
    return [method for method in methods if method.name not in reasons] or methods, reasons


def _with_source_translators(plans: Plans) -> Plans:
    """One translator of the training rows serves every trial and seed."""
    return {
        key: replace(plan, translator=train_source_translator(plan)) if plan.method.translator == "source" else plan
        for key, plan in plans.items()
    }


def _for_each_seed(plans: Plans, seeds: range) -> dict[RunKey, Plan]:
    return {
        RunKey(*key, seed): replace(
            plan, folder=plan.folder / f"seed-{seed}", settings=replace(plan.settings, seed=seed)
        )
        for key, plan in plans.items()
        for seed in seeds
    }


def _earlier_runs(out: Path, folds: Folds, asked: Mapping[RunKey, Run]) -> dict[RunKey, Run]:
    """Other methods and seeds that the folder holds, where they are finished for every fold."""

    def finished_in(fold: str | None) -> set[tuple[str, int]]:
        folders = (file.parent for file in fold_folder(out, fold).glob(f"*/seed-*/{PROBABILITIES_FILE}"))
        return {(folder.parent.name, int(folder.name.removeprefix("seed-"))) for folder in folders}

    keys = (RunKey(fold, *each) for fold in folds for each in sorted(set.intersection(*map(finished_in, folds))))
    return {
        key: read_run(fold_folder(out, key.holdout) / key.method / f"seed-{key.seed}", folds[key.holdout])
        for key in keys
        if key not in asked
    }
