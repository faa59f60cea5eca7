"""Independent tasks, run in local processes or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any

import loky
import psutil

from ..core.errors import Error, InputError, JobError, import_extra

_CRASHED = "Its worker process crashed or ran out of memory."


def run_tasks[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int | None = None, scheduler: str | None = None
) -> Iterator[tuple[Task, Result | Error]]:
    """Yield each task with its result as it finishes. A task that fails gives its error, and stops no other."""
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if scheduler:
        outcomes = _on_cluster(work, tasks, scheduler)
    else:
        outcomes = _locally(work, tasks, max(1, min(workers or loky.cpu_count(), len(tasks))))
    for index, outcome in outcomes:
        yield tasks[index], outcome


def _attempt[Task, Result](work: Callable[[Task], Result], index: int, task: Task) -> tuple[int, Result | Error]:
    try:
        return index, work(task)
    except Error as error:
        return index, error


def _locally[Task](work: Callable[[Task], Any], tasks: Sequence[Task], workers: int) -> Iterator[tuple[int, Any]]:
    def run(indices: list[int]) -> Iterator[tuple[int, Any]]:
        pool = _start_pool(workers)
        try:
            for future in as_completed(pool.submit(_attempt, work, index, tasks[index]) for index in indices):
                yield future.result()
        finally:
            pool.shutdown(kill_workers=True)

    if workers == 1:
        yield from (_attempt(work, index, task) for index, task in enumerate(tasks))
        return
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


def _start_pool(workers: int) -> Any:
    # Forking saves most of a second, but is safe only while no other thread, and no PyTorch pool, can be running.
    forks = sys.platform == "linux" and threading.active_count() == 1 and "torch" not in sys.modules
    # A training worker holds a gigabyte each of images and freed memory, which loky would report as a leak.
    variables = {"OMP_NUM_THREADS": str(max(1, loky.cpu_count() // workers)), "LOKY_MAX_MEMORY_LEAK_SIZE": "8e9"}
    start = {"context": multiprocessing.get_context("fork")} if forks else {"env": variables}
    return loky.ProcessPoolExecutor(workers, initializer=_follow_parent, initargs=(os.getpid(),), **start)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and die with it: a worker that lived on would keep its folders locked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        # Not by getppid, which on Windows goes on naming a parent that has died.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_cluster[Task](work: Callable[[Task], Any], tasks: Sequence[Task], address: str) -> Iterator[tuple[int, Any]]:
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
