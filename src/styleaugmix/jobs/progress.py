"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
_LOG_EVERY_S = 30


@contextmanager
def progress(title: str, total: int, done: int = 0, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yield a function that takes how much is done, and optionally a note to show beside it."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[note]}"))
    logged = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not (show and console.is_terminal)) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")

        def update(completed: int, note: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=completed, note=note)
            if show and not console.is_terminal and time.monotonic() - logged > _LOG_EVERY_S:
                logged = time.monotonic()
                console.print(f"{title}: {completed}/{total} {note}")

        yield update
