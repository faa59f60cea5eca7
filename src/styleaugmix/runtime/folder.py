"""A job's output folder: one process at a time, and one set of settings for all that is saved in it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, fields
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import filelock
import msgspec

from ..core.errors import InputError
from ..core.files import PARTIAL_PREFIX, Location, check_not_input
from ..core.records import Format

JOB_FILE = "job.json"
_SAMPLED = "known only by a sample"


def _with_data_unknown(job: dict[str, Any]) -> dict[str, Any]:
    """Version 1 knew a table by sixteen of its images, and the input of `restain` by its folder's name."""
    return job | {"data": _SAMPLED} if "data" in job or job["command"] == "restain" else job


JOB_FORMAT = Format("job", dict[str, Any], (_with_data_unknown,))


@contextmanager
def claim(
    folder: Path,
    command: str,
    settings: Mapping[str, Any],
    *,
    defaults: type | Mapping[str, Any] | None = None,
    inputs: Iterable[Location] = (),
    scraps: Sequence[str] = (),
) -> Iterator[None]:
    """Hold `folder` for a new job, or for the same job again. One that has saved nothing gives way to any other.

    Args:
        folder: Where the job writes.
        command: The command's name.
        settings: All that decides the result. A table's fingerprint goes under `data`.
        defaults: A settings dataclass, or a mapping. A setting that either job lacks counts as its default.
        inputs: What the job reads. `folder` may lie inside one, but may neither be one nor hold one.
        scraps: Patterns, such as `samples/*`, of files that are neither a checkpoint nor a result.
    """
    wanted = _as_saved({"command": command, **settings})
    record = folder / JOB_FILE
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder as --out.")
    if folder.is_dir() and not record.exists() and any(p.name[0] != "." for p in folder.iterdir()):
        raise InputError(f"{folder} already holds other files. Choose a new or empty folder.")
    check_not_input(folder, inputs, may_lie_inside=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # The system frees this lock when its process dies, so a killed job leaves none behind.
        # The second's wait is for that job's workers to notice.
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=1)
    except filelock.Timeout:
        raise InputError(f"Another process is using {folder}. Wait, or choose another folder.") from None
    with lock:
        if not record.exists():
            JOB_FORMAT.write(record, wanted)
        elif difference := _difference(JOB_FORMAT.read(record), wanted, _defaults_of(defaults)):
            if not _cleared(folder, scraps):
                raise InputError(f"{folder} {difference}")
            JOB_FORMAT.write(record, wanted)
        for leftover in folder.glob(f"**/{PARTIAL_PREFIX}*"):
            leftover.unlink(missing_ok=True)
        yield


def command_of(folder: Location) -> str | None:
    """The command whose job a folder holds, if it holds one."""
    try:
        return JOB_FORMAT.read(Path(folder, JOB_FILE)).get("command")
    except (InputError, OSError):
        return None


def _difference(saved: dict[str, Any], wanted: dict[str, Any], defaults: dict[str, Any]) -> str | None:
    if saved.get("data") == _SAMPLED and saved["command"] == wanted["command"]:
        return (
            "was started by styleaugmix 0.1.0, which kept too little about its data to show that it is unchanged, "
            "so the job cannot resume. What it finished can still be used. Choose a new folder."
        )
    for name in {**wanted, **saved}:
        before, now = saved.get(name, defaults.get(name)), wanted.get(name, defaults.get(name))
        if before != now and name == "data":
            return (
                "was started with different data: its images, rows or columns have changed since. "
                "Choose a new folder, or restore the data to resume."
            )
        if before != now:
            short = max(len(str(before)), len(str(now))) < 30
            change = f"{name} {before}, not {now}" if short else f"different {name}"
            return (
                f"was started with {change}. Repeat its settings (see {JOB_FILE}) to resume it, or choose a new folder."
            )
    return None


def _cleared(folder: Path, scraps: Sequence[str]) -> bool:
    """Delete the scraps, if they and the records of jobs are all that the folder holds."""
    found = []
    for path in folder.rglob("*"):
        if path.is_file() and path.name != JOB_FILE and not path.name.startswith("."):
            if not any(fnmatch(path.relative_to(folder).as_posix(), pattern) for pattern in scraps):
                return False
            found.append(path)
    for path in found:
        path.unlink()
    return True


def _defaults_of(defaults: type | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(defaults, type):
        defaults = {field.name: field.default for field in fields(defaults) if field.default is not MISSING}
    return _as_saved(dict(defaults or {}))


def _as_saved(settings: dict[str, Any]) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(settings))
