"""The files under a folder."""

import os
from collections.abc import Container
from pathlib import Path

from ...core.errors import InputError
from ...core.files import check_readable_name
from ...runtime.folder import JOB_FILE, command_of

_LITTER = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def list_files(root: Path, suffixes: Container[str], made_by: Container[str] = ("restain",)) -> list[str]:
    """Files under `root` as sorted relative paths, without the litter that operating systems leave.

    A job's folder holds sample sheets and reports, so it is passed over unless its command is among `made_by`.
    """
    found = []
    for folder, folders, names in os.walk(root, onerror=refuse_folder, followlinks=True):
        parts = Path(folder).relative_to(root).parts
        if parts and JOB_FILE in names and (command := command_of(folder)) and command not in made_by:
            folders.clear()
            continue
        # Only a link back to a folder above is cut. One to a sibling may be how a test set was made.
        above = {os.path.realpath(root.joinpath(*parts[:depth])) for depth in range(len(parts) + 1)}
        folders[:] = [n for n in folders if not _is_litter(n) and os.path.realpath(f"{folder}/{n}") not in above]
        prefix = "".join(f"{part}/" for part in parts)
        found += [prefix + n for n in names if n[0] != "." and n[n.rfind(".") :].lower() in suffixes]
    for path in found:
        check_readable_name(path)
    return sorted(found)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def refuse_folder(error: OSError) -> None:
    """For `os.walk`, which would pass over a folder that it cannot read."""
    raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}. Check its permissions.") from error
