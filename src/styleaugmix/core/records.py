"""JSON records that carry a format version, and open whichever release saved them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from .errors import InputError
from .files import damaged, write_bytes

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]

MAX_RECORD_BYTES = 64 << 20


@dataclass(frozen=True)
class Format[Record]:
    """One kind of record. Its version is one more than its number of upgrades."""

    kind: str
    schema: type[Record]
    upgrades: tuple[Upgrade, ...] = ()
    """The first takes the content of version 1 to version 2, and so on."""

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def content(self, record: Record) -> dict[str, Any]:
        """A record as plain values, with its kind and version."""
        return {"format": self.kind, "version": self.version, **msgspec.to_builtins(record)}

    def parse(self, content: Mapping[str, Any], path: Path) -> Record:
        """The record in `content` of any version so far, checked against the schema. `path` is for messages."""
        content = dict(content)
        try:
            version = msgspec.convert(content.pop("version", None), int)
            if content.pop("format", None) != self.kind or version < 1:
                raise InputError(f"{path} is not in the {self.kind} format. Check the path.")
            if version > self.version:
                raise InputError(f"{path} has format version {version}, which is newer. Upgrade styleaugmix.")
            for upgrade in self.upgrades[version - 1 :]:
                content = upgrade(content)
            return msgspec.convert(content, self.schema)
        except (msgspec.MsgspecError, KeyError, TypeError) as error:
            raise damaged(path, error) from error

    def write(self, path: Path, record: Record) -> None:
        """Save a record as readable JSON."""
        write_bytes(path, (json.dumps(self.content(record), indent=1, ensure_ascii=False) + "\n").encode())

    def read(self, path: Path) -> Record:
        """Read what `write` saved, in this release or an earlier one."""
        if not path.is_file():
            raise InputError(
                f"{path.parent} is not a finished {self.kind} folder: it has no {path.name}. "
                "Check the path, or rerun the command that makes it."
            )
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_RECORD_BYTES >> 20} MB for a description.")
        try:
            return self.parse(msgspec.json.decode(path.read_bytes(), type=dict[str, Any]), path)
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            raise damaged(path, error) from error
