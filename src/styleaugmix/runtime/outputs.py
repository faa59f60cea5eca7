"""Single files that commands write. Nothing of the user's is replaced."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.cache import cache_file
from ..core.errors import InputError
from ..core.files import Location, atomic, check_not_input, file_digest, remove_partials, write_bytes


class Output:
    """A file that a command is about to write. Make it before the work starts, since that checks the path.

    An existing file is replaced only if the same command wrote it and it has not changed since, which a receipt
    in the user's cache shows, or with `overwrite`. An input is never replaced.

    Args:
        path: The file.
        command: The command's name.
        inputs: What the command reads. `path` may lie inside a folder among them.
        overwrite: Replace whatever else is there.
    """

    def __init__(self, path: Location, command: str, inputs: Iterable[Location] = (), overwrite: bool = False) -> None:
        self.path = Path(path)
        self._command = command
        self._overwrite = overwrite
        # The receipt lies beside the file only where the cache cannot be written.
        self._receipts = (
            cache_file("outputs", str(self.path.parent.resolve() / self.path.name)),
            self.path.parent / f".{self.path.name[-200:]}.written",
        )
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"{self.path} is a folder, or no ordinary file. Give the name of a file to write.")
        check_not_input(self.path, inputs, may_lie_inside=True)
        self._replaceable()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch path with the same ending, which replaces the file only if the block finishes."""
        remove_partials(self.path)
        with atomic(self.path) as partial:
            yield partial
            # The receipt holds both, so that it is right on either side of a kill.
            receipt = "\n".join([*self._replaceable(), self._entry(partial)]).encode()
            for place in self._receipts:
                with suppress(OSError):
                    write_bytes(place, receipt)
                    break

    def _replaceable(self) -> list[str]:
        """The receipt's entry for what is there now, if it needs one."""
        if self._overwrite or not self.path.exists() or not os.path.getsize(self.path):
            return []
        entry = self._entry(self.path)
        for place in self._receipts:
            with suppress(OSError):
                if entry.encode() in place.read_bytes().splitlines():
                    return [entry]
        raise InputError(
            f"{self.path} exists, and `{self._command}` did not write it or it has changed since. "
            "Choose another path, or replace it with --overwrite."
        )

    def _entry(self, path: Path) -> str:
        return f"{self._command} {file_digest(path):016x}"
