"""A job's output folder: one process at a time, and one set of settings for its whole life."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec

from ..core.errors import InputError
from ..core.files import PARTIAL_PREFIX
from ..core.records import Format

JOB_FILE = "job.json"


JOB_FORMAT = Format("job", dict[str, Any])


@contextmanager
def claim(folder: Path, command: str, settings: dict[str, Any]) -> Iterator[None]:
    """Hold `folder` for a new job, or for the same job again."""
    wanted = msgspec.json.decode(msgspec.json.encode({"command": command, **settings}))
    record = folder / JOB_FILE
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder as --out.")
    if folder.is_dir() and not record.exists() and any(p.name[0] != "." for p in folder.iterdir()):
        raise InputError(f"{folder} already holds other files. Choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # The system frees this lock when its process dies, so a killed job leaves none behind.
        # The second's wait is for that job's workers to notice.
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=1)
    except filelock.Timeout:
        raise InputError(f"Another process is using {folder}. Wait, or choose another folder.") from None
    with lock:
        if record.exists():
            _check_unchanged(folder, JOB_FORMAT.read(record), wanted)
        else:
            JOB_FORMAT.write(record, wanted)
        for leftover in folder.glob(f"**/{PARTIAL_PREFIX}*"):
            leftover.unlink(missing_ok=True)
        yield


def _check_unchanged(folder: Path, saved: dict[str, Any], wanted: dict[str, Any]) -> None:
    for name in {**wanted, **saved}:
        before, now = saved.get(name), wanted.get(name)
        if before != now:
            short = max(len(str(before)), len(str(now))) < 30
            change = f"{name} {before}, not {now}" if short else f"different {name}"
            raise InputError(
                f"{folder} was started with {change}. Repeat its settings (see {JOB_FILE}) to resume it, "
                "or choose a new folder."
            )
