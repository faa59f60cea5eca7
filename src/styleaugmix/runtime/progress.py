"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
_DRAW_EVERY_S, _LOG_EVERY_S = 0.2, 30


@contextmanager
def progress(title: str, total: int, done: int = 0, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yield a function that takes how much is done, and optionally a note to show beside it."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[note]}"))
    shown, period = time.monotonic(), _DRAW_EVERY_S if console.is_terminal else _LOG_EVERY_S
    # It is redrawn by its callers and not by a thread, which would make forking workers unsafe.
    bar = Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not (show and console.is_terminal)
    )
    task = bar.add_task(title, total=total, completed=done, note="")

    def update(completed: int, note: str = "") -> None:
        nonlocal shown
        if show and time.monotonic() - shown > period:
            shown = time.monotonic()
            bar.update(task, completed=completed, note=note, refresh=True)
            if not console.is_terminal:
                console.print(f"{title}: {completed}/{total} {note}")

    with nullcontext() if bar.disable else bar:
        yield update
