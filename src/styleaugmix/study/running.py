"""Many runs: one after another, in local processes or on a cluster."""

import threading
from collections.abc import Mapping
from dataclasses import replace

import torch

from ..core.errors import Error, JobError
from ..runtime.executor import run_tasks
from ..runtime.progress import console
from ..training.classifier.fitting import Plan, fit
from ..training.classifier.runs import Run
from .comparison_settings import ComparisonSettings

# A Dask worker runs tasks in threads, which would share PyTorch's random generator.
_ONE_RUN_AT_A_TIME = threading.Lock()


def run_all[Key](
    plans: Mapping[Key, Plan], settings: ComparisonSettings, harmless: tuple[type[Error], ...] = ()
) -> dict[Key, Run]:
    """Every plan's run, less those that failed in a `harmless` way. Any other failure is raised once all have run."""
    outcomes = {}
    tasks = _spread_over_gpus(list(plans.values()), settings)
    for plan, outcome in run_tasks(_run, tasks, settings.workers, settings.scheduler):
        outcomes[plan.folder] = outcome
        state = "failed" if isinstance(outcome, Error) else "done"
        console.print(f"{len(outcomes)}/{len(plans)} {'/'.join(plan.folder.parts[-3:])} {state}")
    ordered = {key: outcomes[plan.folder] for key, plan in plans.items()}
    if failures := [each for each in ordered.values() if isinstance(each, Error) and not isinstance(each, harmless)]:
        message = f"{len(failures)} of {len(plans)} runs failed; the others are kept. {failures[0]}"
        raise JobError(message) from failures[0]
    return {key: run for key, run in ordered.items() if isinstance(run, Run)}


def _spread_over_gpus(plans: list[Plan], settings: ComparisonSettings) -> list[Plan]:
    gpus = min(settings.workers, torch.cuda.device_count())
    if gpus < 2 or settings.scheduler:
        return plans
    return [plan if plan.device else replace(plan, device=f"cuda:{n % gpus}") for n, plan in enumerate(plans)]


def _run(plan: Plan) -> Run:
    with _ONE_RUN_AT_A_TIME:
        return fit(plan)
