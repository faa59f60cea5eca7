"""Independent tasks, run in local processes or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import joblib

from ..errors import Error, InputError, JobError, import_extra

Task = TypeVar("Task")
Result = TypeVar("Result")

_CRASHED = "Its worker process crashed or ran out of memory."


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int | None = None, scheduler: str | None = None
) -> Iterator[tuple[Task, Result | Error]]:
    """Yield each task with its result as it finishes. A task that fails gives its error, and stops no other."""
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if scheduler:
        outcomes = _on_cluster(work, tasks, scheduler)
    else:
        outcomes = _locally(work, tasks, max(1, min(workers or joblib.cpu_count(), len(tasks))))
    for index, outcome in outcomes:
        yield tasks[index], outcome


def _attempt(work: Callable[[Task], Result], index: int, task: Task) -> tuple[int, Result | Error]:
    try:
        return index, work(task)
    except Error as error:
        return index, error


def _locally(work: Callable[[Task], Any], tasks: Sequence[Task], workers: int) -> Iterator[tuple[int, Any]]:
    def run(indices: list[int]) -> Iterator[tuple[int, Any]]:
        pool = joblib.Parallel(
            workers, return_as="generator_unordered", initializer=_exit_with_parent, initargs=(os.getpid(),)
        )
        return pool(joblib.delayed(_attempt)(work, index, tasks[index]) for index in indices)

    pending = set(range(len(tasks)))
    while pending:
        try:
            for index, outcome in run(sorted(pending)):
                pending.remove(index)
                yield index, outcome
        except BrokenProcessPool:
            # A crash takes the whole pool down. Running the first task alone shows whether it was to blame.
            suspect = min(pending)
            pending.remove(suspect)
            try:
                yield from run([suspect])
            except BrokenProcessPool:
                yield suspect, JobError(_CRASHED)


def _exit_with_parent(parent: int) -> None:
    """A worker that outlived a killed command would keep its folders locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(work: Callable[[Task], Any], tasks: Sequence[Task], address: str) -> Iterator[tuple[int, Any]]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Check the address. ({error})") from error
    with client:
        futures = {client.submit(_attempt, work, i, task, pure=False): i for i, task in enumerate(tasks)}
        for future in distributed.as_completed(futures, loop=client.loop):
            index = futures.pop(future)  # which lets the cluster forget the result
            try:
                yield future.result()
            except distributed.KilledWorker:
                yield index, JobError(_CRASHED)
