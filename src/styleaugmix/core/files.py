"""Files that appear whole or not at all."""

import glob
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

Location = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}-{path.name[-60:]}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Delete what a killed attempt to write `path` left behind."""
    for leftover in path.parent.glob(f"{PARTIAL_PREFIX}????????-{glob.escape(path.name[-60:])}"):
        leftover.unlink(missing_ok=True)


def check_not_input(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, lies inside one or holds one, through links too."""
    for given in inputs:
        if not given.exists():
            raise InputError(f"{given} does not exist. Check the path.")
        nested = out.resolve().is_relative_to(given.resolve()) or given.resolve().is_relative_to(out.resolve())
        if nested or (out.exists() and out.samefile(given)):
            raise InputError(f"{out} would write over or into the input {given}. Choose another path.")


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged or invalid ({cause}). Restore it from a copy, or make it again.")
