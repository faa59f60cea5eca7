"""Files that appear whole or not at all."""

import glob
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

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


def check_not_input(out: Path, inputs: Iterable[Location], may_lie_inside: bool = False) -> None:
    """Refuse an output that is an input, holds one or lies inside one, through links too."""
    target = out.resolve()
    for given in map(Path, inputs):
        if not given.exists():
            raise InputError(f"{given} does not exist. Check the path.")
        inside = not may_lie_inside and target.is_relative_to(given.resolve())
        if inside or given.resolve().is_relative_to(target) or (out.exists() and out.samefile(given)):
            raise InputError(f"{out} would write over or into the input {given}. Choose another path.")


def file_digest(path: Location) -> int:
    """A 64-bit digest of all of a file's bytes."""
    checksum = xxhash.xxh3_64()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 18):
            checksum.update(block)
    return checksum.intdigest()


def file_stamp(path: Location) -> int:
    """A number that changes whenever the file does. It is no identity: an unchanged file may get a new one.

    It rests on the time of the last change of status, which a program cannot set back as it can the time of
    modification. The bytes are read instead on Windows, which reports no such time, and while the file is so
    new that a second change could fall in the same tick of the file system's clock.
    """
    status = os.stat(path)
    tick_ns = 50_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
    if os.name == "nt" or abs(time.time_ns() - status.st_ctime_ns) < tick_ns:
        return file_digest(path)
    known = b"%d %d %d %d " % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return xxhash.xxh3_64_intdigest(known + os.fsencode(path))


def check_readable_name(path: str) -> None:
    """Refuse a name that tables and records could not hold."""
    try:
        path.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise InputError(f"The name {shown} is not in UTF-8. Rename it, as `convmv -f latin1 -t utf8` does.") from None


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged or invalid ({cause}). Restore it from a copy, or make it again.")
