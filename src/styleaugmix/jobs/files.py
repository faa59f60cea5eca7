"""Files that appear whole or not at all, and JSON records that carry a format version."""

import glob
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..errors import InputError

T = TypeVar("T")

PARTIAL_PREFIX = ".partial-"
FORMAT_VERSIONS = {"job": 1, "tiles": 1, "translator": 1, "styles": 1, "run": 1}
MAX_RECORD_BYTES = 64 << 20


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


def write_record(path: Path, kind: str, record: Any) -> None:
    """Save a dataclass or a dict as readable JSON, under the current version of its format."""
    content = {"format": kind, "version": FORMAT_VERSIONS[kind], **msgspec.to_builtins(record)}
    write_bytes(path, (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode())


def read_record(path: Path, kind: str, schema: type[T]) -> T:
    """Read what `write_record` saved, checked against the types and limits of `schema`."""
    if not path.is_file():
        raise InputError(
            f"{path.parent} is not a finished {kind} folder: it has no {path.name}. "
            "Check the path, or rerun the command that makes it."
        )
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_RECORD_BYTES >> 20} MB for a description.")
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        version = msgspec.convert(content.pop("version", None), int)
        if content.pop("format", None) != kind:
            raise InputError(f"{path} is not in the {kind} format. Check the path.")
        if version > FORMAT_VERSIONS[kind]:
            raise InputError(f"{path} has format version {version}, which is newer. Upgrade styleaugmix.")
        return msgspec.convert(content, schema)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged or invalid ({cause}). Restore it from a copy, or make it again.")
